"""Runs clang-tidy on the given C++ files, skipping those that passed before.

A pass is remembered under a hash of the source, the project headers that it reaches, its flags, the
configuration and clang-tidy's version. The checkout's path is left out, so checkouts share one cache.
"""

import argparse
import functools
import hashlib
import json
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TIDY = ["clang-tidy-19", "--quiet", "--extra-arg=-w"]
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


@dataclass
class Unit:
    """One source file as the build compiles it."""

    source: Path
    command: str
    project_files: set[Path]


@functools.cache
def direct_includes(file: Path, folders: tuple[Path, ...]) -> list[Path]:
    """Ignores conditions around an include: a header too many only costs a repeated check."""
    names = INCLUDE.findall(file.read_text())
    candidates = (folder / name for name in names for folder in (file.parent, *folders))
    return [candidate.resolve() for candidate in candidates if candidate.is_file()]


def read_unit(source: Path, command: str) -> Unit:
    words = shlex.split(command.replace("-isystem ", "-I"))
    searched = (Path(word.removeprefix("-I")) for word in words if word.startswith("-I"))
    folders = tuple(folder for folder in searched if folder.is_relative_to(ROOT))
    reached: set[Path] = set()
    waiting = [source]
    while waiting:
        file = waiting.pop()
        if file not in reached:
            reached.add(file)
            waiting += direct_includes(file, folders)
    return Unit(source, command, reached)


def generate_headers(build: Path) -> None:
    targets = subprocess.check_output(["ninja", "-C", build, "-t", "targets", "all"], text=True)
    headers = re.findall(r"^(.+\.pb\.h):", targets, re.MULTILINE)
    if headers:
        subprocess.run(["ninja", "-C", build, "--quiet", *headers], check=True)


def choose_units(build: Path, files: list[Path]) -> list[Unit]:
    """The units of the sources among `files`, and enough others to reach each header among them."""
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = {Path(entry["file"]): entry["command"] for entry in entries}
    # A generated source does not exist before the build.
    sources = [source for source in commands if source.suffix == ".cpp" and source.exists()]
    units = [read_unit(source, commands[source]) for source in sources]
    chosen = [unit for unit in units if unit.source in files]
    for file in files:
        if any(file in unit.project_files for unit in chosen):
            continue
        users = [unit for unit in units if file in unit.project_files]
        if users:
            chosen.append(min(users, key=lambda unit: len(unit.project_files)))
    return chosen


@functools.cache
def settings() -> bytes:
    version = subprocess.check_output([TIDY[0], "--version"]).splitlines()[0]
    return version + " ".join(TIDY).encode() + (ROOT / ".clang-tidy").read_bytes()


def fingerprint(unit: Unit) -> str:
    digest = hashlib.sha256(settings())
    digest.update(unit.command.replace(str(ROOT), "").encode())
    for file in sorted(unit.project_files):
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def check(unit: Unit, build: Path, cache: Path) -> bool:
    marker = cache / fingerprint(unit)
    if marker.exists():
        return True
    result = subprocess.run([*TIDY, "-p", build, unit.source], capture_output=True, text=True)
    print(f"clang-tidy {unit.source.relative_to(ROOT)}", flush=True)
    if result.returncode:
        print(result.stdout or result.stderr, flush=True)
        return False
    # A file that was edited meanwhile may not be what was checked.
    if marker.name == fingerprint(unit):
        marker.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--build", required=True, type=Path, help="a configured build folder")
    parser.add_argument("--cache", required=True, type=Path, help="where passes are remembered")
    parser.add_argument("--jobs", default=1, type=int)
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    generate_headers(options.build)
    files = [file.resolve() for file in options.files]
    units = choose_units(options.build, files)
    with ThreadPoolExecutor(options.jobs) as pool:
        passed = list(pool.map(lambda unit: check(unit, options.build, options.cache), units))
    strays = set(files).difference(*(unit.project_files for unit in units))
    for file in sorted(strays):
        print(f"{file.relative_to(ROOT)}: error: the build neither compiles nor includes this file")
    return 0 if all(passed) and not strays else 1


if __name__ == "__main__":
    sys.exit(main())
