"""What it costs when the shapes change from call to call."""

import random
from pathlib import Path

import numpy as np

from answers import checked_error
from contenders import Worker, start_worker
from models import MODELS, token_inputs
from onnx_runtime import OnnxRuntime
from transformer_models import gpt2_inputs

CHANGING_LENGTHS = range(8, 129, 5)
OTHER_SHAPES = ((1, 1), (2, 7), (3, 50), (8, 33), (1, 512))
# "The quick brown fox"
PROMPT = [464, 2068, 7586, 21831]
NEW_TOKENS = 32


def changing_length(model: Path, build: Path, threads: int, rounds: int) -> list[str]:
    """Runs one compiled model over the same lengths twice: each after another length, and after itself."""
    shapes = [*((1, length) for length in CHANGING_LENGTHS), *OTHER_SHAPES]
    feeds = [token_inputs(*shape) for shape in shapes]
    expected = list(map(OnnxRuntime(model, 1, feeds).outputs, range(len(feeds))))
    with start_worker([build / "bench_worker"], model, threads, feeds) as graphmill:
        error = max(
            checked_error(f"batch {batch}, length {length}", graphmill.outputs(feed), expected[feed])
            for feed, (batch, length) in enumerate(shapes)
        )
        order = list(range(len(CHANGING_LENGTHS)))
        random.Random(0).shuffle(order)
        changing, fixed = [], []
        for _ in range(rounds):
            changing.append(graphmill.milliseconds([order[-1], *order])[1:])
            fixed.append(graphmill.milliseconds([feed for feed in order for _ in range(2)])[1::2])
    # Each length's statistic over the rounds, then the mean over the lengths.
    fixed_min, changing_min = (np.min(times, axis=0).mean() for times in (fixed, changing))
    fixed_median, changing_median = (np.median(times, axis=0).mean() for times in (fixed, changing))
    return [
        str(threads),
        f"{fixed_min:.2f} / {fixed_median:.2f}",
        f"{changing_min:.2f} / {changing_median:.2f}",
        f"{changing_min / fixed_min - 1:+.1%} / {changing_median / fixed_median - 1:+.1%}",
        f"{error:.1e}",
    ]


def generate(decoder: Worker | OnnxRuntime) -> tuple[list[int], float]:
    """The greedy tokens, from an empty cache on, and the mean milliseconds of a step after the prompt."""
    inputs = gpt2_inputs(1, len(PROMPT), 0) | {"input_ids": np.array([PROMPT])}
    chosen: list[int] = []
    times: list[float] = []
    while len(chosen) < NEW_TOKENS:
        decoder.replace(0, inputs)
        times += decoder.milliseconds([0])
        outputs = decoder.outputs(0)
        chosen.append(int(outputs.pop("logits")[0, -1].argmax()))
        inputs = {name.replace("present", "past"): cache for name, cache in outputs.items()}
        inputs["input_ids"] = np.array([chosen[-1:]])
        inputs["attention_mask"] = np.ones((1, len(PROMPT) + len(chosen)), np.int64)
    return chosen, float(np.mean(times[1:]))


def decoding(name: str, model: Path, build: Path, threads: int) -> list[str]:
    feeds = [MODELS[name].inputs()]
    expected, theirs = generate(OnnxRuntime(model, threads, feeds))
    with start_worker([build / "bench_worker"], model, threads, feeds) as graphmill:
        chosen, ours = generate(graphmill)
    if chosen != expected:
        raise SystemExit(f"{name}: Graphmill chose the tokens {chosen}, not {expected}")
    return [name, str(threads), f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}"]
