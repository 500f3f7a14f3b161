"""Every optimiser op leaves its variables as TensorFlow's does."""

import numpy as np
import pytest
import tensorflow as tf

RATES = {"lr": 0.1}
RMS_PROP = {**RATES, "rho": 0.9, "momentum": 0.5, "epsilon": 0.01}
ADA_MAX = {**RATES, "beta1_power": 0.81, "beta1": 0.9, "beta2": 0.99, "epsilon": 0.01}
ADAM = {**ADA_MAX, "beta2_power": 0.98}
PENALTIES = {"l1": 0.5, "l2": 0.2}
FTRL = {**RATES, **PENALTIES, "lr_power": -0.5}

# The op's name, its variables after the weights, and its other arguments.
RULES = [
    ("AdaMax", "m v", ADA_MAX),
    ("Adadelta", "accum accum_update", {**RATES, "rho": 0.9, "epsilon": 0.01}),
    ("Adagrad", "accum", RATES),
    ("Adagrad", "accum", {**RATES, "update_slots": False}),
    ("AdagradV2", "accum", {**RATES, "epsilon": 0.01}),
    ("Adam", "m v", ADAM),
    ("Adam", "m v", {**ADAM, "use_nesterov": True}),
    ("AdamWithAmsgrad", "m v vhat", ADAM),
    ("CenteredRMSProp", "mg ms mom", {**RMS_PROP, "epsilon": 2.0}),
    ("Ftrl", "accum linear", FTRL),
    ("Ftrl", "accum linear", {**FTRL, "multiply_linear_by_lr": True}),
    ("FtrlV2", "accum linear", {**FTRL, "l2_shrinkage": 0.1, "lr_power": -0.7}),
    ("FtrlV2", "accum linear", {**FTRL, "l2_shrinkage": 0.1, "multiply_linear_by_lr": True}),
    ("GradientDescent", "", {"alpha": 0.1}),
    *(
        (name, "accum", {**RATES, "momentum": 0.9, "use_nesterov": nesterov})
        for name in ("Momentum", "KerasMomentum")
        for nesterov in (False, True)
    ),
    ("ProximalAdagrad", "accum", {**RATES, **PENALTIES}),
    ("ProximalGradientDescent", "", {"alpha": 0.1, **PENALTIES}),
    ("RMSProp", "ms mom", RMS_PROP),
]


def add_update(cases, op: str, variables: dict[str, np.ndarray], arguments: dict) -> None:
    """A case that gives new variables their values, applies the op, and reads them."""
    is_resource = op.startswith("Resource")
    made = {
        role: tf.compat.v1.Variable(cases.feed(value), use_resource=is_resource)
        for role, value in variables.items()
    }
    handles = {role: variable.handle if is_resource else variable._ref() for role, variable in made.items()}
    # A placeholder made inside the block would take the control edges, and lose them when it is fed.
    arguments = {
        name: cases.feed(value) if isinstance(value, np.ndarray | np.generic) else value
        for name, value in arguments.items()
    }
    with tf.control_dependencies([variable.initializer for variable in made.values()]):
        update = cases.build(op, **handles, **arguments)
    with tf.control_dependencies([update]):
        cases.add(op, [variable.read_value() for variable in made.values()])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", ["Apply", "SparseApply", "ResourceApply", "ResourceSparseApply"])
def test_optimisers_match(cases, form: str, dtype: type) -> None:
    for name, slots, settings in RULES:
        if not hasattr(tf.raw_ops, form + name):
            continue
        variables = {
            role: cases.floats(5, 19, low=0.1, high=1, dtype=dtype) for role in ["var", *slots.split()]
        }
        arguments = {
            key: value if isinstance(value, bool) else dtype(value) for key, value in settings.items()
        }
        if "Sparse" in form:
            arguments |= {"indices": np.array([3, 0, 3]), "grad": cases.floats(3, 19, dtype=dtype)}
        else:
            arguments["delta" if "GradientDescent" in name else "grad"] = cases.floats(5, 19, dtype=dtype)
        add_update(cases, form + name, variables, arguments)
    cases.check()


def test_a_large_variable_is_shared_among_threads(cases) -> None:
    variables = {role: cases.floats(301, 257, low=0.1) for role in ("var", "m", "v")}
    add_update(cases, "ResourceApplyAdam", variables, {**ADAM, "grad": cases.floats(301, 257)})
    cases.check("--threads", "3")


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_scatters_match(cases, dtype: type) -> None:
    for combine in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max"):
        updates = cases.integers(3, 4, low=1, dtype=dtype)
        table = cases.integers(5, 4, low=1, high=99, dtype=dtype)
        arguments = {"indices": np.array([3, 0, 3]), "updates": updates}
        add_update(cases, "Scatter" + combine, {"ref": table}, arguments)
        add_update(cases, "ResourceScatter" + combine, {"resource": table}, arguments)
        if combine not in ("Mul", "Div"):
            arguments = {"indices": np.array([[3, 1], [0, 2]]), "updates": updates[0, :2]}
            add_update(cases, "ResourceScatterNd" + combine, {"ref": table}, arguments)
    cases.check()
