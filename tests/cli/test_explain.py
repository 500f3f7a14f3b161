"""`explain --profile` and `-o`. What the page shows is tested in a browser, in tests/page."""

import json
import re

from sample_models import dense

STEP = """gmir 1
%v = ReadVariable() {name="v", type=float32[2]}
%n = Neg(%v)
%update = AssignVariable(%n) {name="v", type=float32[2]}
Output(%v) {name="v"}
"""


def island(page: str, name: str) -> dict:
    return json.loads(re.search(f'<script id="{name}" type="application/json">(.*?)</script>', page, re.S)[1])


def test_a_profile_gives_each_step_its_cost(graphmill):
    report = graphmill.json("explain", dense(), "--profile", "--runs", "3", "--shape", "x=5x3")
    assert report["profile"]["runs"] == 3
    product = report["steps"][0]
    assert product["flops"] >= 2 * 5 * 3 * 4
    assert min(product["ms"], product["gflops_per_second"], product["gb_per_second"]) > 0
    assert "GFLOP/s" in graphmill.text("explain", dense(), "--profile")


def test_nothing_is_timed_without_a_profile(graphmill):
    report = graphmill.json("explain", dense())
    assert "profile" not in report
    assert "ms" not in report["steps"][0]


def test_the_page_holds_the_json_and_names_no_other_file(graphmill):
    report = graphmill.json("explain", dense(), "-o", "report.html")
    page = (graphmill.folder / "report.html").read_text(encoding="utf-8")
    assert island(page, "explanation") == report == graphmill.json("explain", dense())
    assert "default-src 'none'" in page
    assert not re.search(r"\b(src|href)=|@import|unsafe-", page)


def test_the_page_of_a_step_has_its_update(graphmill):
    (graphmill.folder / "step.gmir").write_text(STEP)
    graphmill.text("explain", "step.gmir", "--step", "update", "-o", "report.html")
    after = island((graphmill.folder / "report.html").read_text(encoding="utf-8"), "compilation")["after"]
    assert "AssignVariable" in [node["op"] for node in after["nodes"] if "step" in node]


def test_a_page_that_cannot_be_written_is_named(graphmill):
    assert "missing/report.html" in graphmill.error("explain", dense(), "-o", "missing/report.html")
