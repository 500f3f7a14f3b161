"""Runs libFuzzer targets, one after another. Each keeps its corpus, so a run goes on from the last."""

import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from seeds import MOST_BYTES, TESTS, all_seeds

TARGETS = sorted(path.name.removesuffix("_target.cpp") for path in Path(__file__).parent.glob("*_target.cpp"))
BUILD = TESTS.parent / "build" / "asan"
# Tensors that memory cannot hold are refused, as they are without the sanitizer.
SANITIZER = {"ASAN_OPTIONS": "allocator_may_return_null=1:max_allocation_size_mb=1024:quarantine_size_mb=32"}


def add_seeds(cache: Path) -> None:
    for target, data in all_seeds():
        if len(data) <= MOST_BYTES:
            (cache / target).mkdir(parents=True, exist_ok=True)
            (cache / target / hashlib.sha1(data).hexdigest()).write_bytes(data)


def fuzz(target: str, seconds: int, cache: Path) -> bool:
    """Says whether the run ended without a finding."""
    log = cache / f"{target}.log"
    flags = [f"-max_total_time={seconds}", f"-max_len={MOST_BYTES}", "-timeout=25", "-mutate_depth=3"]
    flags += [f"-artifact_prefix={cache}/{target}-", "-print_final_stats=1"]
    with tempfile.TemporaryDirectory() as folder, log.open("w") as output:
        shutil.copytree(TESTS / "tensorflow" / "files" / "saved_2", folder, dirs_exist_ok=True)
        command = [BUILD / f"fuzz_{target}", cache / target, *flags]
        status = subprocess.call(
            command, cwd=folder, env=SANITIZER | os.environ, stdout=output, stderr=output
        )
    progress = re.findall(r"#(\d+)\s.*cov: (\d+) .*corp: (\d+)", log.read_text(errors="replace"))
    runs, edges, inputs = map(int, progress[-1]) if progress else (0, 0, 0)
    verdict = "no finding" if status == 0 else f"FINDING: see {log}"
    print(f"{target:<10} {runs:>12,} runs {edges:>8,} edges {inputs:>7,} inputs kept  {verdict}", flush=True)
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(TARGETS)}; default: all")
    parser.add_argument("--seconds", type=int, default=600, help="for each target; default: 600")
    parser.add_argument("--seed", action="store_true", help="add seeds from the tests, as the first run does")
    arguments = parser.parse_args()
    targets = arguments.targets or TARGETS
    if unknown := set(targets) - set(TARGETS):
        parser.error(f"unknown target {', '.join(unknown)}; the targets are {', '.join(TARGETS)}")
    cache = Path(os.environ["GRAPHMILL_CACHE"]).resolve() / "fuzz"
    subprocess.run(["cmake", "--build", BUILD, "--", *(f"fuzz_{target}" for target in targets)], check=True)
    if arguments.seed or not all((cache / target).is_dir() for target in targets):
        subprocess.run(["cmake", "--build", BUILD.with_name("release"), "--", "graphmill"], check=True)
        add_seeds(cache)
    quiet = [fuzz(target, arguments.seconds, cache) for target in targets]
    return 0 if all(quiet) else 1


if __name__ == "__main__":
    sys.exit(main())
