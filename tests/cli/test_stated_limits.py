"""Small files that ask for too much, and large graphs on a small stack."""

import importlib.util
import resource
from pathlib import Path

import numpy as np
import pytest
from onnx import parser

_spec = importlib.util.spec_from_file_location(
    "large_graphs", Path(__file__).parents[2] / "bench/large_graphs.py"
)
large_graphs = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(large_graphs)

HUGE = 10**12


def refusal(graphmill, model, *flags) -> str:
    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))

    done = graphmill.call("run", model, *flags, preexec_fn=cap)
    assert done.returncode == 1, done.stderr
    return done.stderr


def onnx_model(nodes: str, outputs: str = "y", functions: str = ""):
    head = '<ir_version: 9, opset_import: ["" : 18, "own" : 1]>'
    return parser.parse_model(f"{head} g () => ({outputs}) {{ {nodes} }} {functions}")


def text_model(graphmill, name: str, text: str) -> str:
    (graphmill.folder / name).write_text(text)
    return name


def constant(name: str, tensor: str) -> str:
    return f'node {{name: "{name}" op: "Const" attr {{key: "value" value {{tensor {{{tensor}}}}}}}}}'


@pytest.mark.parametrize("mode", [[], ["--reference"]])
@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("y = ConstantOfShape(sizes)", "out of memory"),
        ("y = Tile(x, sizes)", "out of memory"),
        ("y = Expand(x, sizes)", "out of memory"),
        ("y = Range(one, size, one)", "out of memory"),
        ("twice = Concat<axis=0>(sizes, sizes) y = ConstantOfShape(twice)", "2^48 elements"),
        (
            f"ones = Constant<value_ints={[1] * 65}>() y = Reshape(x, ones)",
            "the rank is 65, and the limit is 64",
        ),
        (f"y, z = Split<num_outputs={2**31}>(x)", "Split"),
    ],
)
def test_huge_onnx_shapes_are_refused(graphmill, node, message, mode):
    constants = f"""x = Constant<value_floats=[1.0]>() one = Constant<value_int=1>()
        size = Constant<value_int={HUGE}>() sizes = Constant<value_ints=[{HUGE}]>()"""
    found = refusal(graphmill, onnx_model(f"{constants} {node}"), *mode)
    assert message in found
    assert "node '" in found


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (constant("y", f"dtype: DT_FLOAT tensor_shape {{dim {{size: {HUGE}}}}} float_val: 1"), "4 GiB"),
        (
            constant("y", f"dtype: DT_FLOAT tensor_shape {{{'dim {size: 1}' * 65}}} float_val: 1"),
            "limit is 64",
        ),
        ('node {name: "y" op: "Fill" input: "sizes" input: "zero"}', "out of memory"),
        (
            'node {name: "y" op: "Split" input: "zero" input: "sizes" '
            f'attr {{key: "num_split" value {{i: {2**31}}}}}}}',
            "Split",
        ),
    ],
)
def test_huge_tensorflow_shapes_are_refused(graphmill, node, message):
    text = constant("sizes", f"dtype: DT_INT64 tensor_shape {{dim {{size: 1}}}} int64_val: {HUGE}")
    text += constant("zero", "dtype: DT_INT32 tensor_shape {} int_val: 0")
    found = refusal(graphmill, text_model(graphmill, "model.pbtxt", text + node), "--fetch", "y")
    assert message in found
    assert "node 'y'" in found


def test_a_rank_that_doubles_meets_the_limit(graphmill):
    lines = ["gmir 1", "%x0 = Input() {type=int64[1, 1]}"]
    lines += [f"%x{level + 1} = Gather(%x{level}, %x{level})" for level in range(40)]
    assert "limit is 64" in refusal(graphmill, text_model(graphmill, "model.gmir", "\n".join(lines)))


def test_functions_that_double_are_refused(graphmill):
    head = '<domain: "own", opset_import: ["" : 18, "own" : 1]>'
    functions = f"{head} f0 (x) => (y) {{ y = Neg(x) }}" + "".join(
        f"{head} f{level + 1} (x) => (y) {{ t = own.f{level}(x) y = own.f{level}(t) }}" for level in range(60)
    )
    model = onnx_model("x = Constant<value_float=1.0>() y = own.f60(x)", functions=functions)
    assert "expand to more than" in refusal(graphmill, model)


def test_a_string_that_doubles_is_left_to_the_run(graphmill):
    lines = ["gmir 1", '%x0 = Constant() {value=string[]{"a"}}']
    lines += [f"%x{level + 1} = StringJoin(%x{level}, %x{level})" for level in range(60)]
    model = text_model(graphmill, "model.gmir", "\n".join([*lines, 'Output(%x60) {name="y"}']))
    assert "memory limit" in refusal(graphmill, model, "--memory-limit", "1M")


@pytest.mark.parametrize(("graph", "kind"), list(large_graphs.cases()))
def test_large_graphs_need_little_stack(graphmill, graph, kind):
    def shrink_stack() -> None:
        resource.setrlimit(resource.RLIMIT_STACK, (192 << 10, 192 << 10))

    def succeed(*arguments) -> None:
        done = graphmill.call(*arguments, preexec_fn=shrink_stack)
        assert done.returncode == 0, done.stderr

    model = large_graphs.write(graph, kind, 3000, graphmill.folder).name
    # TensorFlow's importer drops an input that nothing reads.
    has_condition = graph is large_graphs.conditionals or kind is not large_graphs.GraphDefWriter
    feeds = {"p": np.array(True)} if has_condition else {}
    flags = graphmill.feed({"x": np.full(large_graphs.SHAPE, 0.5, np.float32), **feeds})
    succeed("compile", model, "-o", "model.gmill")
    succeed("run", "model.gmill", *flags, "-o", "compiled.npz")
    succeed("run", model, *flags, "--reference", "-o", "reference.npz")
    with (
        np.load(graphmill.folder / "compiled.npz") as found,
        np.load(graphmill.folder / "reference.npz") as wanted,
    ):
        np.testing.assert_allclose(found[wanted.files[-1]], wanted[wanted.files[-1]], rtol=1e-3)
