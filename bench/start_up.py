"""Start-up time and peak memory, each from a fresh process with the files in the page cache.

As a program, this is ONNX Runtime's side, and prints the fields that `graphmill bench --json` has.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

from serving import memory_bytes
from transformer_models import Arrays

THREADS = 2
RUNS = 3
STARTS = 5
HEADS = ["Model", "Loaded by", "Load, ms", "Load and first run, ms", "Peak memory, MiB"]


def measure_onnx_runtime(model: Path, inputs: Path) -> dict[str, float]:
    with np.load(inputs) as archive:
        feeds = dict(archive)
    # Python and NumPy are not held against it.
    before = memory_bytes("VmRSS")
    from onnx_runtime import OnnxRuntime

    start = time.perf_counter()
    peer = OnnxRuntime(model, THREADS, [feeds])
    load_ms = (time.perf_counter() - start) * 1000
    first_ms = peer.milliseconds([0] * (1 + RUNS))[0]
    return {"load_ms": load_ms, "first_ms": first_ms, "peak_rss_bytes": memory_bytes("VmHWM") - before}


def start_up_rows(name: str, model: Path, feeds: Arrays, build: Path) -> list[list[str]]:
    with tempfile.TemporaryDirectory(dir=model.parent) as folder:
        inputs, compiled = Path(folder, "inputs.npz"), Path(folder, "model.gmill")
        np.savez(inputs, allow_pickle=False, **feeds)
        subprocess.check_output([build / "graphmill", "compile", model, "-o", compiled])
        flags = ["--inputs", str(inputs), "--threads", str(THREADS), "--runs", str(RUNS), "--json"]
        commands: dict[str, list[str | Path]] = {
            "Graphmill, .gmill": [build / "graphmill", "bench", compiled, *flags],
            "Graphmill, .onnx": [build / "graphmill", "bench", model, *flags],
            "ONNX Runtime": [sys.executable, __file__, model, inputs],
        }
        reports: dict[str, list[dict[str, float]]] = {label: [] for label in commands}
        for _ in range(STARTS):
            for label, command in commands.items():
                reports[label].append(json.loads(subprocess.check_output(command)))
    return [
        [
            name,
            label,
            f"{median(start['load_ms'] for start in starts):.1f}",
            f"{median(start['load_ms'] + start['first_ms'] for start in starts):.1f}",
            f"{median(start['peak_rss_bytes'] for start in starts) / 2**20:.0f}",
        ]
        for label, starts in reports.items()
    ]


if __name__ == "__main__":
    print(json.dumps(measure_onnx_runtime(Path(sys.argv[1]), Path(sys.argv[2]))))
