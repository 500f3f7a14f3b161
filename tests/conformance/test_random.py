"""With a seed, random ops give TensorFlow's numbers."""

import numpy as np
import tensorflow as tf

SEEDS = {"seed": 87654321, "seed2": -5}
FLOATS = [tf.float16, tf.float32, tf.float64]


def test_stateful_ops(cases):
    for dtype in FLOATS:
        cases.op("RandomUniform", 0, shape=np.int32([3, 7]), dtype=dtype, **SEEDS)
        cases.op("RandomStandardNormal", shape=[3, 7], dtype=dtype, **SEEDS)
        cases.op("TruncatedNormal", shape=[11, 9], dtype=dtype, **SEEDS)
    for dtype in [np.int32, np.int64]:
        cases.op("RandomUniformInt", shape=[9], minval=dtype(-4), maxval=dtype(1000), **SEEDS)
    cases.op("RandomShuffle", value=cases.floats(11, 2), **SEEDS)
    cases.op("Multinomial", logits=np.float32([[0, -np.inf, 2, 1], [3, 0, 1, 2]]), num_samples=9, **SEEDS)
    cases.check()


def test_each_trip_of_a_loop_draws_the_next_numbers(cases):
    def trip(index, total):
        noise = tf.raw_ops.RandomUniform(shape=[5], dtype=tf.float32, **SEEDS)
        shuffled = tf.raw_ops.RandomShuffle(value=total, **SEEDS)
        picked = tf.raw_ops.Multinomial(logits=total[None], num_samples=5, **SEEDS)
        return index + 1, shuffled + noise + tf.cast(picked[0], tf.float32)

    start = cases.feed(cases.floats(5))
    cases.add("loop", tf.while_loop(lambda index, _: index < 3, trip, (0, start), parallel_iterations=1))
    cases.check()


def test_stateless_ops(cases):
    for seed in [np.int32([-1, 7]), np.int64([2**40, 3])]:
        key, counter = cases.op("StatelessRandomGetKeyCounter", seed=seed)
        keyed = {"key": key, "counter": counter, "alg": cases.op("StatelessRandomGetAlg")}
        for version, source in [("", {"seed": seed}), ("V2", keyed)]:
            for dtype in FLOATS:
                for op in ["RandomUniform", "RandomNormal", "TruncatedNormal"]:
                    cases.op(f"Stateless{op}{version}", shape=[3, 7], dtype=dtype, **source)
            cases.op(f"StatelessRandomUniformInt{version}", shape=[7], minval=-3, maxval=90, **source)
            for dtype in [tf.int32, tf.uint64]:
                cases.op(f"StatelessRandomUniformFullInt{version}", shape=[7], dtype=dtype, **source)
        cases.op("StatelessShuffle", value=cases.floats(9), **keyed)
        cases.op("StatelessMultinomial", logits=cases.floats(2, 6), num_samples=7, seed=seed)
    cases.check()


def test_unseeded_ops_differ_from_each_other_and_between_processes(cases):
    names = [tf.raw_ops.RandomUniform(shape=[8], dtype=tf.float32).name for _ in range(2)]
    model, *flags = cases.arguments(names)
    first, second = (cases.graphmill.run(model, {}, *flags) for _ in range(2))
    assert not np.array_equal(first[names[0]], first[names[1]])
    assert not any(np.array_equal(first[name], second[name]) for name in names)
