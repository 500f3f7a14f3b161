"""The sweep names only ops of docs/ops.md. Nothing is timed here."""

import sys
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2] / "bench"))
from sweep.coverage import UNTIMED, all_cases, documented_ops, untimed_ops


@pytest.mark.parametrize("format", UNTIMED)
def test_each_pattern_excuses_an_op(format):
    groups = untimed_ops(format)
    for reason, patterns in UNTIMED[format].items():
        for pattern in patterns.split():
            assert any(fnmatchcase(op, pattern) for op in groups[reason]), pattern


@pytest.mark.parametrize("format", UNTIMED)
def test_cases_name_documented_ops(format):
    assert {case.op for case in all_cases().values() if case.format == format} <= documented_ops(format)
