"""Training steps as .gmir text, written for one process, with their gradients spelt out.

`--init init --step step` trains each. A batch has the arrays of ROWS that the step names.
"""

import numpy as np

RANDOM = np.random.default_rng(0)
# With batches of 4, an epoch's last step has a full batch and a short one, so two of four ranks idle.
ROWS = {
    "x": RANDOM.normal(size=(38, 4, 4, 1)).astype(np.float32),
    "words": RANDOM.integers(0, 7, (38, 3)),
    "y": RANDOM.normal(size=(38, 2)).astype(np.float32),
}
INPUTS = {"x": "float32[{}, 4, 4, 1]", "words": "int64[{}, 3]", "y": "float32[{}, 2]"}


def literal(array: np.ndarray) -> str:
    return f"{array.dtype}{list(array.shape)}{{{', '.join(map(str, array.ravel().tolist())).lower()}}}"


def constants(**values) -> str:
    arrays = {name: np.asarray(value) for name, value in values.items()}
    typed = {
        name: array.astype(np.float32) if array.dtype.kind == "f" else array for name, array in arrays.items()
    }
    return "".join(f"%{name} = Constant() {{value={literal(array)}}}\n" for name, array in typed.items())


def variables(**shapes) -> str:
    random = np.random.default_rng(1)
    text = constants(**{f"{name}_first": random.normal(0, 0.3, shape) for name, shape in shapes.items()})
    for name, shape in shapes.items():
        attributes = f'{{name="{name}", type=float32{list(shape)}}}'
        text += f"%{name}_set = AssignVariable(%{name}_first) {attributes}\n"
        text += f"%{name} = ReadVariable() {attributes}\n"
    return text + f"%init = NoOp() after({', '.join(f'%{name}_set' for name in shapes)})\n"


def inputs(*names: str, rows: int | str = "batch") -> str:
    return "".join(f"%{name} = Input() {{type={INPUTS[name].format(rows)}}}\n" for name in names)


def from_iterator(*names: str, batch: int) -> str:
    """The same values from a dataset that is shuffled without a seed of the user's."""
    types = ", ".join(f"types{index}={INPUTS[name].format('?')}" for index, name in enumerate(names))
    listed = ", ".join(f"%{name}" for name in names)
    return f"""graph @dataset {{
{constants(**{name: ROWS[name] for name in names}, size=batch, buffer=16, seed=0, no=False, yes=True)}
%rows = SliceDataset({listed})
%shuffled = ShuffleDataset(%rows, %buffer, %seed, %seed, %yes)
%batches = BatchDataset(%shuffled, %size, %no) {{types={len(names)}, {types}}}
Output(%batches)
}}
%iterator = Iterator() {{name="batches", graphs=[@dataset]}}
{listed}, %ended = GetNext(%iterator) {{types={len(names)}, {types}}}
%gate = EndOfSequence(%ended)
"""


def descend(name: str, gradient: str, indices: str = "_") -> str:
    return f'%{name}_done = Optimise(%{gradient}, {indices}, %rate) {{variables=1, variables0="{name}"}}\n'


COMMON = constants(rate=0.1, first=[0], two=2.0, limit=0.5, flat=[-1, 16])
# From %features, through a dense layer and the mean square error, back to %d_features.
HEAD = """
%product = MatMul(%features, %out)
%guess = Add(%product, %bias)
%error = Sub(%guess, %y)
%squares = Mul(%error, %error)
%loss = Reduce(%squares) {reduction=mean, keep_dims=false}
%shown = Summary(%loss) {kind=scalar, name="loss"}
%shape = Shape(%error)
%size = Reduce(%shape) {reduction=product, keep_dims=false}
%count = Cast(%size)
%factor = Div(%two, %count)
%d_guess = Mul(%error, %factor)
%d_out = MatMul(%features, %d_guess) {transpose_left=true}
%d_bias = Reduce(%d_guess, %first) {keep_dims=false}
%d_features = MatMul(%d_guess, %out) {transpose_right=true}
"""


def step(source: str, layers: str, *more_variables: str) -> str:
    done = ", ".join(f"%{name}_done" for name in ("out", "bias", *more_variables))
    updates = descend("out", "d_out") + descend("bias", "d_bias")
    return f"gmir 1\n{source}{COMMON}{layers}{updates}%step = NoOp() after({done}, %shown)\n"


def mlp(source: str) -> str:
    """The hidden layer has weight decay, and its gradient is clipped by its norm."""
    layers = f"""{variables(hidden=(16, 5), out=(5, 2), bias=(2,))}
%pixels = Reshape(%x, %flat)
%before = MatMul(%pixels, %hidden)
%features = Activate(%before) {{activation=clip, beta=inf}}
{HEAD}
%d_before = ReluGradient(%d_features, %before)
%d_data = MatMul(%pixels, %d_before) {{transpose_left=true}}
%decay = Mul(%hidden, %rate)
%d_hidden = Add(%d_data, %decay)
%d_squares = Mul(%d_hidden, %d_hidden)
%d_sum = Reduce(%d_squares) {{keep_dims=false}}
%norm = Sqrt(%d_sum)
%divisor = Max(%norm, %limit)
%clipped = Div(%d_hidden, %divisor)
{descend("hidden", "clipped")}"""
    return step(source, layers, "hidden")


def cnn(source: str) -> str:
    layers = f"""{variables(filters=(3, 3, 1, 4), out=(16, 2), bias=(2,))}{constants(taps=[3, 3, 1, 4])}
%turned = Transpose(%filters) {{permutation=[3, 2, 0, 1]}}
%before = Conv(%x, %turned) {{channels_last=true}}
%maps = Activate(%before) {{activation=clip, beta=inf}}
%features = Reshape(%maps, %flat)
{HEAD}
%map_shape = Shape(%maps)
%d_maps = Reshape(%d_features, %map_shape)
%d_before = ReluGradient(%d_maps, %before)
%d_filters = ConvFilterGradient(%x, %d_before, %taps) {{channels_last=true}}
{descend("filters", "d_filters")}"""
    return step(source, layers, "filters")


def embedding(source: str) -> str:
    """As in TensorFlow, rows that share an index are added up before anything squares them."""
    layers = f"""{variables(table=(7, 4), seen=(7, 4), out=(12, 2), bias=(2,))}
{constants(wide=[-1, 12], narrow=[-1, 4], any=[-1], zero=0)}
%vectors = Gather(%table, %words)
%features = Reshape(%vectors, %wide)
{HEAD}
%d_vectors = Reshape(%d_features, %narrow)
%indices = Reshape(%words, %any)
%places, %groups, %counts = Unique(%indices)
%distinct = Gather(%indices, %places)
%lengths = Shape(%distinct)
%length = Gather(%lengths, %zero)
%d_rows = SegmentReduce(%d_vectors, %groups, %length)
%d_squares = Mul(%d_rows, %d_rows)
%seen_done = ScatterVariable(%distinct, %d_squares) {{name="seen", type=float32[7, 4], combine=add}}
{descend("table", "d_rows", "%distinct")}"""
    return step(source, layers, "table", "seen")
