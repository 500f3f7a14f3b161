"""Accounts for every op of docs/ops.md: it is timed, or there is a reason why not."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

from sweep import onnx_cases, onnx_extension_cases
from sweep.case import Case, Format, Size

SIZES = [Size("small"), Size("large")]
FAMILIES = [*onnx_cases.FAMILIES, *onnx_extension_cases.FAMILIES]
OPS_PAGE = Path(__file__).parents[2] / "docs" / "ops.md"

# Reasons, with the shell patterns of their ops.
UNTIMED: dict[Format, dict[str, str]] = {
    "ONNX": {
        "They do no work of their own": """Constant Optional* Shape Size SequenceConstruct SequenceEmpty
            SequenceLength *.ZipMap""",
        "They are the same computation as an op that is timed": """BitCast CastLike Flatten Random*Like
            Scatter Squeeze Unsqueeze Upsample *.TreeEnsemble *.*uantizeLinear *.FusedConv *.FusedGemm *.Gelu
            *.QLinearConv *.RotaryEmbedding""",
        "Their operands are constants, so they run at load": "MelWeightMatrix",
        "ONNX Runtime has no kernel for the CPU": """ImageDecoder *.training.* *.BiasAdd *.BiasSplitGelu
            *.GroupNorm""",
    },
}


def all_cases() -> list[tuple[Case, Size]]:
    return [(case, size) for family in FAMILIES for size in SIZES for case in family(size)]


def documented_ops(format: Format) -> set[str]:
    section = re.search(rf"^## {format} \(.*?\n(.*?)^## ", OPS_PAGE.read_text(), re.MULTILINE | re.DOTALL)
    assert section
    return set(re.findall(r"[\w.]+", section[1]))


def untimed_ops(format: Format) -> dict[str, list[str]]:
    """By the first reason that names them. Those without one come last, under the empty reason."""
    left = documented_ops(format).difference(*(case.ops for case, _ in all_cases() if case.format == format))
    groups = {}
    for reason, patterns in (UNTIMED[format] | {"": "*"}).items():
        groups[reason] = sorted(op for op in left if any(fnmatchcase(op, each) for each in patterns.split()))
        left.difference_update(groups[reason])
    return groups
