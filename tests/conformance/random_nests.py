"""Seeded random nests of cond and while, added to the default TensorFlow graph."""

import random
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import control_flow_util

v1 = tf.compat.v1


class State(NamedTuple):
    """What flows through a nest. Each effect waits for the token and gives a new one, which orders them."""

    first: tf.Tensor
    second: tf.Tensor
    token: tf.Tensor


class Nest:
    """`functional` picks If and While over frames. `feed` turns an array into a placeholder."""

    def __init__(self, seed: int, functional: bool, feed) -> None:
        self.random = random.Random(seed)
        self.functional = functional
        self.has_gradients = seed % 2 == 0
        self.weight = feed(self.vector())
        self.flag = feed(np.bool_(self.random.random() < 0.5))
        self.trips = [feed(np.int32(count)) for count in (0, 2, 3)]
        # Gradients and frames touch the variable without the token, so it comes from its initialiser.
        if functional or seed % 4 != 1:
            resource = v1.Variable(0, use_resource=True)
            with tf.control_dependencies([resource.initializer]):
                self.variable = tf.identity(resource.handle)
        else:
            self.variable = v1.assign(v1.Variable(0, use_resource=False), 0)
        self.start = State(feed(self.vector()), feed(self.vector()), tf.constant(1))

    def outputs(self, depth: int) -> list[tf.Tensor]:
        was_functional = control_flow_util.ENABLE_CONTROL_FLOW_V2
        control_flow_util.ENABLE_CONTROL_FLOW_V2 = self.functional
        try:
            end = self.update(self.block(self.nested(self.start, depth), depth - 1))
            if not self.has_gradients:
                return list(end)
            sources = [self.start.first, self.start.second, self.weight]
            gradients = tf.gradients(end.first * end.second, sources)
            return [*end, *[gradient for gradient in gradients if gradient is not None]]
        finally:
            control_flow_util.ENABLE_CONTROL_FLOW_V2 = was_functional

    def vector(self) -> np.ndarray:
        return np.float32([self.random.uniform(-1, 1), self.random.uniform(-1, 1)])

    def block(self, state: State, depth: int) -> State:
        for _ in range(self.random.randint(1, 2)):
            if depth > 0 and self.random.random() < 0.6:
                state = self.nested(state, depth)
            else:
                state = self.random.choice([self.mix, self.mix, self.swap, self.update, self.reset])(state)
        return state

    def nested(self, state: State, depth: int) -> State:
        return self.random.choice([self.cond, self.cond, self.loop, self.loop, self.scan])(state, depth - 1)

    def mix(self, state: State) -> State:
        return state._replace(first=tf.tanh(state.first * self.weight + state.second + self.vector()))

    def swap(self, state: State) -> State:
        return State(state.second, state.first, state.token)

    def reset(self, state: State) -> State:
        return state._replace(
            second=self.weight if self.random.random() < 0.5 else tf.constant(self.vector())
        )

    def update(self, state: State) -> State:
        """The result tells how often, and in which order, the updates ran."""
        amount = state.token % 7 + self.random.randint(1, 5)
        if self.variable.dtype != tf.resource:
            return state._replace(token=v1.assign_add(self.variable, amount) + 0)
        with tf.control_dependencies([tf.raw_ops.AssignAddVariableOp(resource=self.variable, value=amount)]):
            return state._replace(token=tf.raw_ops.ReadVariableOp(resource=self.variable, dtype=tf.int32))

    def cond(self, state: State, depth: int) -> State:
        predicate = self.random.choice(
            [
                lambda: self.flag,
                lambda: state.first[0] > 0,
                lambda: tf.equal(state.token % 2, 0),
                lambda: v1.placeholder_with_default(self.random.random() < 0.5, []),
            ]
        )()
        return v1.cond(predicate, lambda: self.block(state, depth), lambda: self.block(state, depth))

    def loop(self, state: State, depth: int) -> State:
        trips = self.random.choice(self.trips)
        # Only frames let the body read a value of the condition, and TensorFlow has no gradient for that.
        shares = not self.functional and not self.has_gradients and self.random.random() < 0.5
        shared = []

        def condition(index, _):
            shared.append(index + 1)
            return shared[0] <= trips

        def body(index, state):
            return tf.maximum(shared[0], index) if shares else index + 1, self.block(state, depth)

        return v1.while_loop(condition, body, [0, state])[1]

    def scan(self, state: State, depth: int) -> State:
        trips = self.random.choice(self.trips[1:])

        def body(index, state, array):
            state = self.block(state, depth)
            return index + 1, state, array.write(index, state.first)

        empty = tf.TensorArray(tf.float32, size=trips, element_shape=[2])
        _, state, array = v1.while_loop(lambda index, *_: index < trips, body, [0, state, empty])
        return state._replace(second=tf.tanh(tf.reduce_sum(array.stack(), 0)))
