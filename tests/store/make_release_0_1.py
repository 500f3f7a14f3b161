"""Made the files in release_0_1/ with release 0.1 (commit a312089), and recorded that release's results.

    make_release_0_1.py THAT_RELEASE'S_COMMAND ITS_docs/ops.md

Every later release must open those very files, so do not run this again.
"""

import itertools
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).resolve().with_name("release_0_1")
INTERPOLATIONS = ("nearest", "linear", "cubic")
PLACEMENTS = ("align_corners=false", "align_corners=true", "half_pixel_centres=true")
COORDINATES = ("half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")

RANDOM = np.random.default_rng(0)
FEEDS = {
    # From 26 rows to 22, a position that is whole in exact arithmetic is not so in float32.
    "image": RANDOM.standard_normal((1, 26, 2, 1), np.float32),
    "pixels": RANDOM.integers(0, 256, (2, 2, 3, 2), np.uint8),
    "plane": RANDOM.standard_normal((4, 5), np.float32),
    "boxes": RANDOM.standard_normal((2, 12, 4), np.float32),
    "scores": RANDOM.standard_normal((2, 2, 12), np.float32).round(1),
    "candidates": RANDOM.standard_normal((12, 4), np.float32),
    "merits": RANDOM.random(12, np.float32).round(1),
    "lines": np.array([b" a  b\tc ", b"", b"a,b,,c,", b",;x;,y", b"  ", b"one "]),
    "numbers": np.float32([5, np.nan, 0, 5, -0.0, np.nan, 2]),
    "rows": np.float32([[3, np.nan, 3], [1, 2, 1], [3, np.nan, 3]]),
}

CONSTANTS = """
%tall = Constant() {value=int32[2]{22, 3}}
%flat = Constant() {value=int64[2]{1, 5}}
%sizes = Constant() {value=int64[2]{3, 7}}
%scales = Constant() {value=float32[2]{0.6, 1.5}}
%near_one = Constant() {value=float32[2]{1.1, 1.1}}
%crop = Constant() {value=float32[4]{-0.2, 0.1, 0.9, 1.3}}
%five = Constant() {value=int32[]{5}}
%zero = Constant() {value=float32[]{0}}
%quarter = Constant() {value=float32[]{0.25}}
%nothing = Constant() {value=string[]{""}}
%comma = Constant() {value=string[]{","}}
%marks = Constant() {value=string[]{",;"}}
%ordered = Constant() {value=float32[4]{0, 2, 3, nan}}
%dictionary = Constant() {value=string[2]{"", "one "}}
%boundaries = Constant() {value=float32[3, 3]{1, 3, 3, 0, 1, 2, 3, 4, 5}}
"""

# It reads every feed, and holds each op that has been merged with another since.
FUNCTION = """
%size = Constant() {value=int32[2]{5, 3}}
%most = Constant() {value=int32[]{3}}
%limit = Constant() {value=float32[]{0.25}}
%resized = ResizeImage(%image, %size) {interpolation=linear, half_pixel_centres=true}
%back = ResizeImageGradient(%image, %size) {interpolation=cubic}
%kept, %best = SuppressBoxes(%candidates, %merits, %most, %limit, %limit, %limit)
%selected = SelectBoxes(%boxes, %scores, %most, %limit)
%words, %counts = SplitWords(%lines) {separator=","}
%first, %which, %times = UniqueSlices(%rows)
%found = FindSorted(%merits, %merits)
"""
RESULTS = ("resized", "back", "best", "selected", "words", "which", "found")
RESULT_TYPES = ("float32", "float32", "float32", "int64", "string", "int64", "int64")

# A step adds up batches that come through a map and a shuffle, so a resumed run needs the right position.
TRAINING = """gmir 1
graph @prepare {
  %line = Input() {type=string[]}
  %image = Input() {type=float32[1, 2, 2, 1]}
  %size = Constant() {value=int32[2]{3, 3}}
  %resized = ResizeImage(%image, %size) {interpolation=cubic, half_pixel_centres=true}
  %words, %count = SplitWords(%line)
  %first, %which, %times = UniqueSlices(%words)
  %shape = Shape(%first)
  %distinct = Cast(%shape)
  %scaled = Mul(%resized, %distinct)
  Output(%scaled)
}
graph @dataset {
  %lines = Constant() {value=string[5]{"a b a", "c", " d e f ", "g g", "h i j k"}}
  %images = Constant() {value=float32[5, 1, 2, 2, 1]{3,1,4,1,5,9,2,6,5,3,5,8,9,7,9,3,2,3,8,4}}
  %three = Constant() {value=int64[]{3}}
  %yes = Constant() {value=bool[]{true}}
  %rows = SliceDataset(%lines, %images)
  %prepared = MapDataset(%rows) {graphs=[@prepare]}
  %shuffled = ShuffleDataset(%prepared, %three, %three, %three, %yes)
  %repeated = RepeatDataset(%shuffled, %three)
  Output(%repeated)
}
%zeros = Constant() {value=float32[1, 2, 2, 1]{0, 0, 0, 0}}
%start = AssignVariable(%zeros) {name="total", type=float32[1, 2, 2, 1]}
%iterator = Iterator() {name="images", graphs=[@dataset]}
%next, %ended = GetNext(%iterator) {types=1, types0=float32[1, 3, 3, 1]}
%gate = EndOfSequence(%ended)
%size = Constant() {value=int32[2]{2, 2}}
%half = Constant() {value=float32[]{0.5}}
%gradient = ResizeImageGradient(%next, %size) {interpolation=linear, align_corners=true}
%total = ReadVariable() {name="total", type=float32[1, 2, 2, 1]}
%decayed = Mul(%total, %half)
%sum = Add(%decayed, %gradient)
%step = AssignVariable(%sum) {name="total", type=float32[1, 2, 2, 1]} after(%gate)
"""


def calls() -> list[tuple[int, str]]:
    """Each with the number of its outputs."""
    found = []
    for interpolation, placement in itertools.product(INTERPOLATIONS, PLACEMENTS):
        for op, size in [("ResizeImage", "tall"), ("ResizeImage", "flat"), ("ResizeImageGradient", "tall")]:
            found.append((1, f"{op}(%image, %{size}) {{interpolation={interpolation}, {placement}}}"))
    found.append((1, "ResizeImage(%pixels, %flat)"))
    for interpolation, coordinates in itertools.product(INTERPOLATIONS, COORDINATES):
        found.append(
            (1, f"Resize(%plane, %scales) {{interpolation={interpolation}, coordinates={coordinates}}}")
        )
    found += [(1, f"Resize(%plane, _, %sizes) {{rounding={rounding}}}") for rounding in ROUNDINGS]
    for attributes in (
        "coordinates=tf_half_pixel_for_nn",
        "interpolation=cubic, cubic_coefficient=-0.5, exclude_outside=true",
        "interpolation=linear, antialias=true, axes=[1, 0]",
        "aspect_ratio=not_larger",
        "aspect_ratio=not_smaller",
    ):
        found.append((1, f"Resize(%plane, _, %sizes) {{{attributes}}}"))
    for most, separator in itertools.product((-1, 0, 1), ("", ",", ",;")):
        found.append((2, f'SplitWords(%lines) {{separator="{separator}", most_splits={most}}}'))
    for separator, attributes in itertools.product(
        ("nothing", "marks"),
        (
            "most_splits=-1",
            "most_splits=0",
            "most_splits=1",
            "byte_set=true",
            "byte_set=true, skip_empty=true",
        ),
    ):
        found.append((3, f"StringSplit(%lines, %{separator}) {{{attributes}}}"))
    for x, is_sorted in itertools.product(("numbers", "rows", "lines"), ("true", "false")):
        found.append((3, f"UniqueSlices(%{x}) {{sorted={is_sorted}}}"))
    return [
        *found,
        (1, "Resize(%plane, %near_one) {interpolation=linear}"),
        (1, "Resize(%pixels, %scales) {interpolation=linear, axes=[1, 2]}"),
        (1, "Resize(%plane, _, %sizes, %crop) {coordinates=tf_crop_and_resize, outside=7}"),
        (1, "SelectBoxes(%boxes, %scores)"),
        (1, "SelectBoxes(%boxes, %scores, %five)"),
        (1, "SelectBoxes(%boxes, %scores, %five, %quarter)"),
        (1, "SelectBoxes(%boxes, %scores, %five, _, %quarter)"),
        (2, "SuppressBoxes(%candidates, %merits, %five, %quarter, %zero, %zero)"),
        (2, "SuppressBoxes(%candidates, %merits, %five, %zero, %quarter, %quarter)"),
        (3, "StringSplit(%lines, %comma) {skip_empty=true, most_splits=2}"),
        (3, "Unique(%numbers)"),
        (3, "Unique(%lines)"),
        (3, "UniqueSlices(%rows) {axis=-1}"),
        (1, "FindSorted(%ordered, %rows)"),
        (1, "FindSorted(%dictionary, %lines)"),
        (1, "SearchSorted(%boundaries, %rows)"),
        (1, "SearchSorted(%boundaries, %rows) {after_equals=true}"),
    ]


def inputs() -> str:
    lines = []
    for name, value in FEEDS.items():
        element = "string" if value.dtype.kind == "S" else value.dtype.name
        sizes = ["?" if name in ("image", "lines") else len(value), *value.shape[1:]]
        lines.append(f"%{name} = Input() {{type={element}[{', '.join(map(str, sizes))}]}}\n")
    return "".join(lines)


def type_list(types: list[str]) -> str:
    return ", ".join([f"types={len(types)}", *(f"types{index}={one}" for index, one in enumerate(types))])


def listed(names: Iterable[str], prefix: str = "") -> str:
    return ", ".join(f"%{prefix}{name}" for name in names)


def all_ops() -> str:
    """Each call, and FUNCTION as a branch and as a dataset's map."""
    text = f"gmir 1\ngraph @function {{\n{inputs()}{FUNCTION}"
    text += "".join(f"Output(%{name})\n" for name in RESULTS) + "}\n" + inputs() + CONSTANTS
    names = []
    for number, (count, call) in enumerate(calls()):
        outputs = [f"{call.split('(')[0]}_{number}_{index}" for index in range(count)]
        text += f"{listed(outputs)} = {call}\n"
        names += outputs
    feed_types = type_list(re.findall(r"type=(.*)}", inputs()))
    result_types = type_list([f"{element}[*]" for element in RESULT_TYPES])
    text += f"""%flag = Input() {{type=bool[]}}
{listed(RESULTS, "branch_")} = If(%flag, {listed(FEEDS)}) {{graphs=[@function, @function]}}
%element = ListDataset({listed(FEEDS)}) {{{feed_types}}}
%mapped = MapDataset(%element) {{graphs=[@function]}}
%iterator = Iterator()
%made = MakeIterator(%mapped, %iterator)
{listed(RESULTS, "map_")}, %ended = GetNext(%iterator) {{{result_types}}} after(%made)
"""
    names += [f"{prefix}_{name}" for prefix in ("branch", "map") for name in RESULTS]
    return text + "".join(f'Output(%{name}) {{name="{name}"}}\n' for name in names)


def op_names(page: str) -> str:
    """A line for each op: `Op FEWEST_INPUTS MOST_INPUTS attribute attribute=choice ...`. 99 is any number."""
    lines = []
    for op, least, most, cell in re.findall(r"^\| (\w+) \| (\d+)(.*?) \| (.*)\|$", page, re.MULTILINE):
        words = [op, least, most.removeprefix(" to ").replace(" or more", "99") or least]
        for name, choices in re.findall(r"`(\w+)`(?: \((.*?)\))?", cell):
            words += [f"{name}={choice}" for choice in choices.split(" / ")] if choices else [name]
        lines.append(" ".join(words) + "\n")
    return "".join(lines)


def main(command: str, page: str) -> None:
    def call(*arguments: str | Path) -> None:
        subprocess.run([command, *arguments], cwd=FOLDER, check=True, stdout=subprocess.DEVNULL)

    (FOLDER / "op_names.txt").write_text(op_names(Path(page).read_text()))
    np.savez_compressed(FOLDER / "feeds.npz", **FEEDS, flag=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in [("ops", all_ops()), ("training", TRAINING)]:
            Path(scratch, f"{name}.gmir").write_text(text)
            call("opt", Path(scratch, f"{name}.gmir"), "--passes", "", "-o", f"{name}.gmir")
    call("compile", "ops.gmir", "--portable", "-o", "ops.gmill")
    call("run", "ops.gmill", "--inputs", "feeds.npz", "-o", "ops.npz")
    np.savez_compressed(FOLDER / "ops.npz", **dict(np.load(FOLDER / "ops.npz")))
    call("compile", "training.gmir", "--init", "start", "--step", "step", "-o", "training.gmill")
    call("train", "training.gmill", "--step", "step", "--steps", "4", "--save-checkpoint", "step_4")
    (FOLDER / "checkpoint").unlink()
    call("train", "training.gmill", "--step", "step", "--steps", "8", "-o", "training.npz")


if __name__ == "__main__":
    main(*sys.argv[1:])
