"""The library as a user gets it: installed elsewhere, and found by CMake and pkg-config."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "release"
MODEL = ROOT / "examples" / "digits.onnx"


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after the install, since no path may be baked in."""
    folder = tmp_path_factory.mktemp("installed")
    output_of("cmake", "--install", BUILD, "--strip", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def library_in(prefix):
    return next(prefix.rglob("libgraphmill.so"))


def test_a_cmake_project_finds_the_package_and_runs_a_model(prefix, tmp_path):
    shutil.copytree(ROOT / "examples" / "cpp", tmp_path / "source")
    strict = "-DCMAKE_CXX_FLAGS=-std=c++17 -Wall -Wextra -Wpedantic -Werror"
    output_of(
        "cmake", "-GNinja", "-Ssource", "-Bbuild", f"-DCMAKE_PREFIX_PATH={prefix}", strict, cwd=tmp_path
    )
    output_of("cmake", "--build", "build", cwd=tmp_path)
    assert output_of(tmp_path / "build" / "classify", MODEL) == "digit 1\n"


def test_a_c_program_builds_with_pkg_config_and_runs_a_model(prefix, tmp_path):
    folder = library_in(prefix).parent
    environment = {**os.environ, "PKG_CONFIG_PATH": str(folder / "pkgconfig"), "LD_LIBRARY_PATH": str(folder)}
    flags = output_of("pkg-config", "--cflags", "--libs", "graphmill", env=environment).split()
    strict = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    output_of("gcc", *strict, ROOT / "examples" / "c" / "classify.c", *flags, "-o", tmp_path / "classify")
    assert output_of(tmp_path / "classify", MODEL, env=environment) == "digit 1\n"


def test_the_installed_command_runs(prefix):
    sample = ROOT / "examples" / "sample.npy"
    assert output_of(prefix / "bin" / "graphmill", "run", MODEL, "-i", sample).startswith("digit: int64[1]")


def test_the_library_is_small_and_exports_exactly_its_interface(prefix):
    library = library_in(prefix)
    assert library.stat().st_size < 15_000_000
    exported = set(output_of("nm", "--dynamic", "--defined-only", "--just-symbols", library).split())
    header = (ROOT / "include" / "graphmill" / "c_api.h").read_text()
    assert exported == set(re.findall(r"\b(graphmill_\w+)\((?!\*)", header))
