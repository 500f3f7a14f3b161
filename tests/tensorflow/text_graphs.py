"""Writes TensorFlow graphs as .pbtxt, without TensorFlow."""

import numpy as np

TYPE_ATTRIBUTES = ("T", "dtype", "DstT", "SrcT", "type", "output_dtype")


def shape_text(sizes) -> str:
    if sizes is None:
        return "unknown_rank: true"
    return " ".join(f"dim {{ size: {size} }}" for size in sizes)


def attribute_text(name: str, value) -> str:
    if name in TYPE_ATTRIBUTES:
        return f"type: DT_{value}"
    if name == "shape":
        return f"shape {{ {shape_text(value)} }}"
    if name == "f":
        return f'func {{ name: "{value}" }}'
    if isinstance(value, np.ndarray):
        element, field = ("FLOAT", "float_val") if value.dtype.kind == "f" else ("INT32", "int_val")
        values = " ".join(f"{field}: {item}" for item in value.ravel())
        return f"tensor {{ dtype: DT_{element} tensor_shape {{ {shape_text(value.shape)} }} {values} }}"
    if isinstance(value, bool):
        return f"b: {str(value).lower()}"
    return f's: "{value}"' if isinstance(value, str) else f"i: {value}"


def node(name: str, op: str, *inputs: str, **attributes) -> str:
    fields = [f'name: "{name}"', f'op: "{op}"', *(f'input: "{source}"' for source in inputs)]
    for key, value in attributes.items():
        fields.append(f'attr {{ key: "{key}" value {{ {attribute_text(key, value)} }} }}')
    return f"node {{ {' '.join(fields)} }}"


def constant(name: str, value, *controls: str) -> str:
    return node(name, "Const", *controls, value=np.asarray(value))


def placeholder(name: str, shape=(), dtype: str = "FLOAT") -> str:
    return node(name, "Placeholder", dtype=dtype, shape=shape)


def function(name: str, result: str, *nodes: str) -> str:
    """A function from the float `x` to the float `y`."""
    parameters = 'input_arg { name: "x" type: DT_FLOAT } output_arg { name: "y" type: DT_FLOAT }'
    body = " ".join(text.replace("node", "node_def", 1) for text in nodes)
    returned = f'ret {{ key: "y" value: "{result}" }}'
    return f'function {{ signature {{ name: "{name}" {parameters} }} {body} {returned} }}'


def save(graphmill, *nodes: str, functions=(), producer: int = 27) -> str:
    parts = [*nodes, f"library {{ {' '.join(functions)} }}", f"versions {{ producer: {producer} }}"]
    (graphmill.folder / "model.pbtxt").write_text("\n".join(parts))
    return "model.pbtxt"


def fetch(*names: str) -> list[str]:
    return [word for name in names for word in ("--fetch", name)]


def results(graphmill, model: str, feeds: dict, *flags: str) -> dict:
    """The results as lists and numbers, which must be the same with --reference."""
    runs = [graphmill.run(model, feeds, *flags, *mode) for mode in ([], ["--reference"])]
    compiled, reference = ({name: array.tolist() for name, array in run.items()} for run in runs)
    assert compiled == reference
    return compiled
