"""--memory-limit and --time-limit."""

import resource

import numpy as np
import pytest

MODES = pytest.mark.parametrize("mode", [[], ["--reference"]])

# Values of 16 and 32 MiB are alive during the step `peak`.
STATIC = """
%x = Input() {type=float32[1]}
%shape = Constant() {value=int64[2]{2048, 2048}}
%wide = Expand(%x, %shape)
%peak = Concat(%wide, %wide) {axis=0}
%y = Reduce(%peak) {reduction=max}
Output(%y) {name="y"}
"""

LATE = """
%n = Input() {type=int64[1]}
%one = Constant() {value=float32[]{1}}
%wide = Expand(%one, %n)
%y = Reduce(%wide) {reduction=max}
Output(%y) {name="y"}
"""


def loop(element: str, start: str, body: str, trips: int = 2**62) -> str:
    """A While on the variable %v, whose body makes %next."""
    parameters = f"%i = Input() {{type=int64[]}}\n%v = Input() {{type={element}[*]}}"
    return f"""
graph @more {{
{parameters}
%trips = Constant() {{value=int64[]{{{trips}}}}}
%more = Less(%i, %trips)
Output(%more)
}}
graph @body {{
{parameters}
%one = Constant() {{value=int64[]{{1}}}}
%j = Add(%i, %one)
{body}
Output(%j)
Output(%next)
}}
%zero = Constant() {{value=int64[]{{0}}}}
{start}
%count, %last = While(%zero, %v) {{graphs=[@more, @body]}}
"""


ONE = "%v = Constant() {value=float32[1]{1}}"
LAST = 'Output(%last) {name="y"}\n'


def model(graphmill, nodes: str) -> str:
    (graphmill.folder / "model.gmir").write_text(f"gmir 1{nodes}")
    return "model.gmir"


def test_an_arena_beyond_the_limit_names_the_step_at_its_peak(graphmill):
    feeds = {"x": np.float32([3])}
    message = graphmill.error(
        "run", model(graphmill, STATIC), *graphmill.feed(feeds), "--memory-limit", "20M"
    )
    assert "node 'peak'" in message
    assert f"memory limit of {20 << 20} bytes" in message
    assert graphmill.run("model.gmir", feeds, "--memory-limit", "0.1GiB")["y"].item() == 3


@MODES
@pytest.mark.parametrize("verb", ["run", "bench"])
def test_a_value_that_is_sized_while_running_counts(graphmill, verb, mode):
    command = [verb, model(graphmill, LATE), "--memory-limit", "1M", *mode]
    assert "node 'wide'" in graphmill.error(*command, *graphmill.feed({"n": np.int64([300_000])}))
    graphmill.text(*command, *graphmill.feed({"n": np.int64([200_000])}))


@MODES
@pytest.mark.parametrize(
    "nodes",
    [
        loop("float32", ONE, "%next = Concat(%v, %v) {axis=0}") + LAST,
        loop("string", '%v = Constant() {value=string[]{"a"}}', "%next = StringJoin(%v, %v)") + LAST,
        loop("handle", "%v = SequenceNew(%zero) {type=int64[*]}", "%next = SequencePush(%v, %i)")
        + '%size = SequenceSize(%last)\nOutput(%size) {name="y"}',
    ],
    ids=["tensor", "string", "sequence"],
)
def test_what_grows_in_a_loop_meets_the_limit(graphmill, nodes, mode):
    message = graphmill.error("run", model(graphmill, nodes), "--memory-limit", "4M", *mode)
    assert ("(While)" if "--reference" in mode else "(For)") in message
    assert "memory limit" in message


@MODES
def test_memory_that_a_trip_frees_does_not_add_up(graphmill, mode):
    nodes = loop("float32", ONE, "%next = Neg(%v)", trips=5001) + LAST
    assert graphmill.run(model(graphmill, nodes), {}, "--memory-limit", "64K", *mode)["y"] == [-1]


@MODES
def test_an_endless_loop_meets_the_time_limit(graphmill, mode):
    nodes = loop("float32", ONE, "%next = Neg(%v)") + LAST
    message = graphmill.error("run", model(graphmill, nodes), "--time-limit", "0.05", *mode)
    assert ("(While)" if "--reference" in mode else "(For)") in message
    assert "time limit of 0.05 s" in message


def test_an_endless_init_node_meets_the_time_limit(graphmill):
    nodes = (
        loop("float32", ONE, "%next = Neg(%v)") + '%set = AssignVariable(%last) {name="w", type=float32[1]}\n'
    )
    path = model(graphmill, nodes + 'Output(%zero) {name="y"}')
    assert "init node 'set'" in graphmill.error("explain", path, "--init", "set", "--time-limit", "0.05")


@pytest.mark.parametrize("mode", [["--threads", "1"], ["--threads", "2"], ["--reference"]])
def test_one_long_product_is_stopped(graphmill, mode):
    nodes = '\n%x = Input() {type=float32[4096, 4096]}\n%y = MatMul(%x, %x)\nOutput(%y) {name="y"}'
    assert "node 'y'" in graphmill.error(
        "bench", model(graphmill, nodes), "--runs", "1", "--time-limit", "0.05", *mode
    )


def test_a_run_that_has_begun_to_update_is_still_stopped(graphmill):
    update = '%set = AssignVariable(%v) {name="w", type=float32[1]}\n%next = Neg(%v)'
    nodes = loop("float32", ONE, update) + LAST
    assert "time limit" in graphmill.error("run", model(graphmill, nodes), "--time-limit", "0.05")


@pytest.mark.parametrize("threads", ["1", "2"])
def test_a_search_for_an_element_meets_the_time_limit(graphmill, threads):
    nodes = f"""
%zero = Constant() {{value=int64[]{{0}}}}
%one = Constant() {{value=int64[]{{1}}}}
%many = Constant() {{value=int64[]{{{2**62}}}}}
%numbers = RangeDataset(%zero, %many, %one) {{types=1, types0=int64[]}}
%rest = SkipDataset(%numbers, %many) {{types=1, types0=int64[]}}
%iterator = Iterator() {{name="numbers"}}
%start = MakeIterator(%rest, %iterator)
%number, %ended = GetNext(%iterator) {{types=1, types0=int64[]}}
Output(%number) {{name="y"}}
"""
    flags = ["--init", "start", "--fetch", "number", "--threads", threads, "--time-limit", "1"]
    message = graphmill.error("run", model(graphmill, nodes), *flags)
    assert "node 'number'" in message
    assert "time limit" in message


def test_memory_that_the_system_refuses_names_the_node(graphmill):
    feed = graphmill.feed({"n": np.int64([2**31])})
    done = graphmill.call(
        "run",
        model(graphmill, LATE),
        *feed,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30)),
    )
    assert done.returncode == 1
    assert "node 'wide' (Expand): out of memory" in done.stderr


@pytest.mark.parametrize("flag", ["--memory-limit", "--time-limit"])
@pytest.mark.parametrize("value", ["0", "-1", "nan", "12X", "M", "1e999"])
def test_a_limit_must_be_a_positive_amount(graphmill, flag, value):
    assert flag in graphmill.error("run", model(graphmill, LATE), flag, value, status=2)
