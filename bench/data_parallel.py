"""Examples a second when two ranks of one thread train a CNN, against one process of one thread."""

import json
import shlex
import subprocess
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

BATCH = 32
EXAMPLES = 1920
HEADS = ["Ranks", "Rows a rank", "Transport", "Examples a second", "Against one process"]
# The job stays on this machine.
MPIRUN = shlex.split(
    "mpirun --allow-run-as-root --oversubscribe --mca pml ob1 --mca oob_tcp_if_include lo"
    " --mca btl_tcp_if_include lo -n 2 --mca btl"
)
# Ranks, rows a rank, transport, launcher. The first takes the same steps as two ranks, and is the measure.
SETUPS = [
    (1, 2 * BATCH, "", []),
    (1, BATCH, "", []),
    (2, BATCH, "Shared memory", [*MPIRUN, "self,vader"]),
    (2, BATCH, "TCP on loopback", [*MPIRUN, "self,tcp"]),
]


def data_parallel_rows(model: Path, build: Path, rounds: int) -> list[list[str]]:
    """The setups take turns. `train` times its steps alone, without starting MPI, loading or compiling."""
    random = np.random.default_rng(0)
    speeds: list[list[float]] = [[] for _ in SETUPS]
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "rows.npz")
        digits = random.random((EXAMPLES, 28, 28, 1), np.float32)
        np.savez(data, digits=digits, labels=random.integers(0, 10, EXAMPLES, np.int32))
        train = [str(build / "graphmill"), "train", str(model), "--signature", "serving_default"]
        train += ["--data", str(data), "--threads", "1", "--json"]
        for _ in range(rounds):
            for (ranks, rows, _, launcher), found in zip(SETUPS, speeds, strict=True):
                command = [*launcher, *train, "--batch", str(rows), *(["--data-parallel"] * (ranks > 1))]
                report = json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL))
                found.append(EXAMPLES / report["seconds"])
    pairs = np.array([(max(found), median(found)) for found in speeds])
    return [
        [
            str(ranks),
            str(rows),
            transport,
            "{:,.0f} / {:,.0f}".format(*pair),
            "{:.2f} / {:.2f}".format(*(pair / pairs[0])),
        ]
        for (ranks, rows, transport, _), pair in zip(SETUPS, pairs, strict=True)
    ]
