"""Writes the model of a TensorFlow case. Only the peer's process imports this."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from sweep.case import Array, Case, Operand


class Builder:
    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.feeds: dict[str, Array] = {}
        self.initialisers: list[Any] = []
        self.variables: list[Any] = []
        self.latest: dict[Operand, Any] = {}

    def operand(self, operand: Operand) -> Any:
        array = operand.make(self.random)
        dtype = tf.as_dtype(array.dtype)
        if operand.role == "constant":
            return tf.constant(array)
        if operand.role == "fed":
            name = f"x{len(self.feeds)}"
            self.feeds[name] = array
            return tf.compat.v1.placeholder(dtype, array.shape, name)
        name = f"state{len(self.initialisers)}"
        if operand.role == "variable":
            handle = tf.raw_ops.VarHandleOp(dtype=dtype, shape=array.shape, shared_name=name)
            self.variables.append(handle)
            self.initialisers.append(tf.raw_ops.AssignVariableOp(resource=handle, value=array))
        else:
            handle = tf.raw_ops.HashTableV2(key_dtype=dtype, value_dtype=tf.int64, shared_name=name)
            self.initialisers.append(
                tf.raw_ops.InitializeTableV2(table_handle=handle, keys=array, values=np.arange(len(array)))
            )
        return handle

    def argument(self, value: Any) -> Any:
        if isinstance(value, Case):
            # So a gradient gets the result of the very input that it is given.
            shared = {
                name: self.latest.get(each, each)
                for name, each in value.operands.items()
                if isinstance(each, Operand)
            }
            return self.results(value.but(operands=value.operands | shared))[0]
        if isinstance(value, list):
            return [self.argument(item) for item in value]
        if not isinstance(value, Operand):
            return value
        self.latest[value] = self.operand(value)
        return self.latest[value]

    def results(self, case: Case) -> list[Any]:
        made = getattr(tf.raw_ops, case.op)(
            **{name: self.argument(value) for name, value in case.operands.items()}
        )
        if isinstance(made, tf.Operation):
            # A few rows show that the update was right, without a copy of the whole variable.
            with tf.control_dependencies([made]):
                return [
                    tf.raw_ops.ResourceGather(
                        resource=self.variables[0], indices=np.arange(16), dtype=tf.float32
                    )
                ]
        return list(tf.nest.flatten(made)[: case.outputs])


def write_tensorflow_model(case: Case, path: Path) -> tuple[dict[str, Array], list[str]]:
    """Returns the feeds and the fetches. The node `init` fills variables and tables."""
    builder = Builder()
    with tf.Graph().as_default() as graph:
        fetches = [
            tf.identity(result, f"y{index}").op.name for index, result in enumerate(builder.results(case))
        ]
        tf.group(builder.initialisers, name="init")
    path.write_bytes(graph.as_graph_def().SerializeToString())
    return builder.feeds, fetches
