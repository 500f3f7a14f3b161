"""Times every op against ONNX Runtime or TensorFlow, and prints Markdown tables with the worst first."""

import argparse
import re
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean

from sweep.coverage import UNTIMED, all_cases, documented_ops, untimed_ops
from sweep.duel import Arena, Failure, Timing

LEAST_SPEED_UP = 0.9


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev sweep", description=__doc__)
    parser.add_argument(
        "patterns", nargs="*", metavar="PATTERN", help="a regular expression for the cases' names"
    )
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--threads", type=int, action="append", help="may be repeated; 1 and 2 by default")
    parser.add_argument("--rounds", type=int, default=3, help="the turns that each contender takes")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="leaves the last model and its inputs there"
    )
    parser.add_argument(
        "--untimed", action="store_true", help="names the ops that are not timed, and times none"
    )
    options = parser.parse_args()
    options.threads = options.threads or [1, 2]
    return options


def print_timings(results: dict[str, list[Timing]], thread_counts: list[int]) -> None:
    print(f"Times are in µs. A cell has a figure for each number of threads: {thread_counts}.\n")
    print("| Case | Speed-up | From Python | From C++ | The peer, from Python |\n|---|---|---|---|---|")
    for name, timings in sorted(results.items(), key=lambda row: min(timing.speed_up for timing in row[1])):
        figures = [(f"{t.speed_up:.2f}", f"{t.python:.1f}", f"{t.cpp:.1f}", f"{t.peer:.1f}") for t in timings]
        print("|", " | ".join([name, *map(" / ".join, zip(*figures, strict=True))]), "|")
    print(f"\n| Cases | Threads | Count | Geometric mean | Under {LEAST_SPEED_UP}x |\n|---|---|---|---|---|")
    for group, pattern in (
        ("All", ""),
        ("Small", "small$"),
        ("Large", "large$"),
        ("ONNX", r"^(?!tf\.)"),
        ("TensorFlow", r"^tf\."),
    ):
        for index, threads in enumerate(thread_counts):
            if ratios := [row[index].speed_up for name, row in results.items() if re.search(pattern, name)]:
                losers = sum(ratio < LEAST_SPEED_UP for ratio in ratios)
                print(f"| {group} | {threads} | {len(ratios)} | {geometric_mean(ratios):.2f} | {losers} |")


def print_untimed(with_names: bool) -> None:
    for format in UNTIMED:
        groups = untimed_ops(format)
        count = sum(map(len, groups.values()))
        print(f"\nOf {len(documented_ops(format))} {format} ops, {count} are not timed.\n")
        for reason, ops in groups.items():
            if ops:
                print(f"- {reason or 'They lack a case'}: {', '.join(ops) if with_names else len(ops)}")


def main() -> int:
    options = parse_options()
    if options.untimed:
        print_untimed(with_names=True)
        return 0
    cases = all_cases()
    chosen = [name for name in cases if re.search("|".join(options.patterns), name)]
    if not chosen:
        raise SystemExit("no case has such a name; names are like 'Add float32, large' and 'tf.Relu, small'")
    results, failures = {}, []
    with ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        arena = Arena(options.build, folder, stack)
        for number, name in enumerate(chosen, 1):
            if sys.stderr.isatty():
                print(f"{number}/{len(chosen)} {name}\033[K", end="\r", file=sys.stderr)
            try:
                results[name] = arena.duel(name, cases[name], options.threads, options.rounds)
            except Failure as failure:
                failures.append(f"FAILED {name}: {failure}")
    print_timings(results, options.threads)
    if not options.patterns:
        print_untimed(with_names=False)
    for line in failures:
        print(line, file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
