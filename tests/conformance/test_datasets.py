"""tf.data pipelines give TensorFlow's elements, in its order, and then end."""

import numpy as np
import tensorflow as tf

from conftest import compare

Dataset = tf.data.Dataset
v1 = tf.compat.v1


def check(cases, datasets: dict, iterate=v1.data.make_initializable_iterator) -> None:
    """Reads each dataset to its end in one run, with and without a thread that works ahead."""
    iterators = {label: iterate(dataset) for label, dataset in datasets.items()}
    starts = [iterator._initializer for iterator in iterators.values() if iterator._initializer is not None]
    setup = tf.group(v1.global_variables_initializer(), v1.tables_initializer())
    start = tf.group(starts)
    wanted = {}
    reads = {label: tf.nest.flatten(iterator.get_next()) for label, iterator in iterators.items()}
    with v1.Session() as session:
        session.run(setup)
        session.run(starts)
        elements = {label: [] for label in reads}
        for label, read in reads.items():
            try:
                while True:
                    elements[label].append(session.run(read))
            except tf.errors.OutOfRangeError:
                pass
    for label, iterator in iterators.items():
        before = []
        for index, element in enumerate(elements[label]):
            with tf.control_dependencies(before):
                before = tf.nest.flatten(iterator.get_next())
            for tensor, value in zip(before, element, strict=True):
                wanted[tensor.name] = (f"{label}, element {index}", value)
        with tf.control_dependencies(before):
            wanted[iterator.get_next_as_optional().has_value().name] = (f"{label}, end", False)
    model, *arguments = cases.arguments(wanted)
    failures = []
    for mode in (["--threads", "1"], ["--threads", "2"], ["--reference"]):
        flags = ["--init", setup.name, "--init", start.name]
        found = cases.graphmill.run(model, {}, *arguments, *flags, *mode)
        for name, (label, value) in wanted.items():
            try:
                compare(found[name], np.asarray(value), None)
            except AssertionError as failure:
                failures.append(f"{label} {mode}: {failure}")
    assert not failures, "\n".join(failures[:20])


def test_selecting_and_batching(cases):
    numbers = Dataset.range(7)
    rows = Dataset.from_tensor_slices((cases.floats(5, 2), list("abcde"), cases.integers(5)))
    ragged = Dataset.range(5).map(lambda n: (tf.fill([n, 3 - n % 2], n), tf.fill([n], "x")))
    options = tf.data.Options()
    options.threading.max_intra_op_parallelism = 1
    check(
        cases,
        {
            "tensors": Dataset.from_tensors((cases.floats(2), "a")).repeat(2),
            "list": tf.data.experimental.from_list([(1, "a"), (2, "b")]),
            "range": Dataset.range(9, 0, -4, output_type=tf.float32),
            "partial batch": rows.repeat(2).batch(4).prefetch(2).with_options(options),
            "whole batches": rows.batch(2, drop_remainder=True, num_parallel_calls=2),
            "unbatch": rows.batch(3).unbatch().skip(1).take(3),
            "padded": ragged.padded_batch(3, padding_values=(np.int64(-1), "-")),
            "padded to a size": ragged.padded_batch(2, ([4, None], [5]), drop_remainder=True),
            "shard": numbers.shard(3, 1).concatenate(numbers.take(2)),
            "zip": Dataset.zip((numbers, rows, numbers.skip(3))),
            "empty for ever": numbers.skip(-1).repeat(),
            "counted": numbers.apply(tf.data.experimental.assert_cardinality(7)).batch(7),
            "windows": numbers.window(3, 2, 2).flat_map(lambda window: window.batch(3)),
            "whole windows": numbers.window(2, 3, drop_remainder=True).flat_map(lambda part: part.batch(2)),
        },
    )


def test_shuffles_match_for_a_seed(cases):
    numbers = Dataset.range(11)
    raw = {"output_types": [tf.int64], "output_shapes": [[]]}
    dummy = tf.raw_ops.DummySeedGenerator()
    inputs = {"input_dataset": numbers._variant_tensor, "buffer_size": 4, "seed": 3, "seed2": 5}

    def wrapped(variant):
        return tf.data.experimental.from_variant(variant, numbers.element_spec).batch(40)

    check(
        cases,
        {
            "small buffer": numbers.shuffle(4, seed=1).repeat(3).batch(40),
            "whole": numbers.shuffle(100, seed=2).repeat(2).batch(40),
            "same order": numbers.shuffle(5, seed=3, reshuffle_each_iteration=False).repeat(2).batch(40),
            "across epochs": numbers.repeat(3).shuffle(8, seed=4).batch(40),
            "cached": numbers.shuffle(8, seed=5).cache().repeat(2).batch(40),
            "fused": wrapped(tf.raw_ops.ShuffleAndRepeatDataset(**inputs, count=3, **raw)),
            "version 3": wrapped(tf.raw_ops.ShuffleDatasetV3(**inputs, seed_generator=dummy, **raw)),
            "random": Dataset.random(seed=6).take(6).repeat(2).batch(40),
        },
    )


def test_functions(cases):
    numbers = Dataset.range(6)
    offset = tf.constant(cases.floats(3)) * 2
    scale = v1.get_variable("scale", initializer=np.int64(3), use_resource=True)
    entries = tf.lookup.KeyValueTensorInitializer(np.arange(3, dtype=np.int64), ["a", "b", "c"])
    table = tf.lookup.StaticHashTable(entries, "?")

    def inner(n):
        return Dataset.range(n).map(lambda m: 10 * n + m)

    check(
        cases,
        {
            "capture": numbers.map(lambda n: tf.cast(n, tf.float32) + offset, num_parallel_calls=2).batch(4),
            "variable": numbers.map(lambda n: n * scale).batch(4),
            "table": numbers.map(table.lookup).batch(4),
            "random": numbers.map(lambda _: tf.random.uniform([2], seed=7)).repeat(2).batch(12),
            "branch": numbers.map(lambda n: tf.cond(n > 2, lambda: -n, lambda: n * n)).batch(6),
            "filter": numbers.filter(lambda n: tf.equal(n % 2, 1)).take_while(lambda n: n < 4),
            "scan": numbers.scan(np.int64(1), lambda total, n: (total + n, total * n)).batch(6),
            "flat map": numbers.flat_map(inner).batch(20),
            "captured dataset": numbers.flat_map(numbers.take).batch(20),
            "interleave": numbers.interleave(inner, 3, 2).batch(20),
            "parallel interleave": numbers.interleave(inner, 2, 1, num_parallel_calls=2).batch(20),
            "wide interleave": numbers.interleave(inner, 9, 3).batch(20),
            "map and batch": numbers.apply(tf.data.experimental.map_and_batch(lambda n: n + 1, 4)),
            "errors": numbers.map(
                lambda n: tf.strings.to_number(tf.gather(["1", "x"], n % 2))
            ).ignore_errors(),
            "errors in a batch": Dataset.from_tensor_slices(list("0xy3456z89"))
            .map(tf.strings.to_number)
            .batch(3)
            .ignore_errors(),
        },
    )


def test_groups(cases):
    numbers = Dataset.range(11)
    rows = numbers.map(lambda n: (tf.range(1 + n % 5), n))
    modulus, size, shift = (tf.constant(value, tf.int64) + 1 for value in (2, 1, 99))
    check(
        cases,
        {
            "buckets": rows.bucket_by_sequence_length(lambda row, _: tf.size(row), [2, 4], [3, 2, 4]),
            "captures": numbers.group_by_window(
                lambda n: -(n % modulus),
                lambda key, group: group.map(lambda n: n + key * shift).batch(2),
                window_size_func=lambda key: size - key,
            ),
        },
    )


def test_sparse_components(cases):
    rows = Dataset.range(7).map(lambda n: (tf.sparse.from_dense(tf.range(n % 4) * n), n))

    def dense(dataset):
        return dataset.map(lambda sparse, n: (tf.sparse.to_dense(sparse), sparse.indices, n))

    check(
        cases,
        {
            "single": dense(rows.filter(lambda sparse, _: tf.size(sparse.values) != 1)),
            "batched": dense(rows.shuffle(3, seed=1).batch(3)),
            "batched twice": dense(rows.take(4).batch(2).batch(2)),
        },
    )


def test_sequence_examples(cases):
    def record(length: int) -> bytes:
        example = tf.train.SequenceExample()
        example.context.feature["label"].int64_list.value.append(length)
        for step in range(length):
            lists = example.feature_lists.feature_list
            lists["pairs"].feature.add().float_list.value.extend([step, length])
            lists["words"].feature.add().bytes_list.value.append(b"w" * step)
            lists["tags"].feature.add().int64_list.value.extend(range(step))
        return example.SerializeToString()

    context = {"label": tf.io.FixedLenFeature([], tf.int64), "absent": tf.io.VarLenFeature(tf.float32)}
    lists = {
        "pairs": tf.io.FixedLenSequenceFeature([2], tf.float32, allow_missing=True),
        "words": tf.io.FixedLenSequenceFeature([], tf.string, allow_missing=True),
        "tags": tf.io.VarLenFeature(tf.int64),
    }

    def parts(parse):
        return lambda records: tuple(tf.nest.flatten(parse(records, context, lists), expand_composites=True))

    records = Dataset.from_tensor_slices([record(length) for length in (2, 0, 3)])
    single = records.map(parts(tf.io.parse_single_sequence_example))
    check(cases, {"single": single, "batched": records.batch(2).map(parts(tf.io.parse_sequence_example))})


def test_contrast(cases):
    for shape in ((4, 5, 3), (2, 4, 5, 1)):
        cases.add("contrast", tf.image.adjust_contrast(cases.feed(cases.floats(*shape)), 1.5))
    cases.check()


def test_one_shot_iterators(cases):
    rows = Dataset.from_tensor_slices(cases.floats(5, 2)).map(lambda row: row * 2)
    check(cases, {"rows": rows.shuffle(3, seed=1).batch(2)}, v1.data.make_one_shot_iterator)


def test_files(cases, tmp_path):
    datasets = {}
    for compression in ("", "GZIP", "ZLIB"):
        path = str(tmp_path / f"part{compression}.tfrecord")
        with tf.io.TFRecordWriter(path, compression) as writer:
            for record in (b"one", b"", b"x" * 70_000, b"last"):
                writer.write(record)
        datasets[f"records {compression}"] = tf.data.TFRecordDataset([path, path], compression).batch(8)
    (tmp_path / "a.txt").write_bytes(b"\xef\xbb\xbffirst\r\n\r\nin\rside\nno end")
    (tmp_path / "b.txt").write_bytes(b"one\n\r")
    (tmp_path / "fixed").write_bytes(b"HHabcdefghiF")
    (tmp_path / "table.csv").write_text('1,2.5,"a,""b"""\n,NA,\n-3,1e2,c\n')
    texts = Dataset.list_files(str(tmp_path / "*.txt"), shuffle=False)
    datasets["lines"] = tf.data.TextLineDataset(texts).batch(9)
    datasets["whole files"] = texts.map(tf.io.read_file)
    datasets["fixed"] = tf.data.FixedLengthRecordDataset(str(tmp_path / "fixed"), 3, 2, 1)
    table = tf.data.TextLineDataset(str(tmp_path / "table.csv")).batch(3)
    datasets["csv"] = table.map(lambda lines: tf.io.decode_csv(lines, [7, 0.5, "none"], na_value="NA"))
    check(cases, datasets)


def test_images(cases):
    pixels = {count: cases.integers(9, 12, count, low=0, high=256, dtype=np.uint8) for count in (1, 2, 3, 4)}
    with v1.Session() as session:
        pngs = session.run([tf.io.encode_png(image) for image in pixels.values()])
        jpegs = session.run([tf.io.encode_jpeg(pixels[count]) for count in (1, 3)])
    for png in pngs:
        for channels in (0, 1, 3, 4):
            cases.add(f"PNG as {channels}", tf.io.decode_png(tf.constant(png), channels))
    for jpeg in jpegs:
        for channels in (0, 1, 3):
            cases.add(f"JPEG as {channels}", tf.io.decode_jpeg(tf.constant(jpeg), channels))
        cases.add("halved", tf.io.decode_jpeg(tf.constant(jpeg), ratio=2, dct_method="INTEGER_ACCURATE"))
        cases.add("any format", tf.io.decode_image(tf.constant(jpeg), expand_animations=False))
    cases.check()


def test_a_for_loop_changes_variables(cases):
    weights = v1.get_variable("weights", [2], use_resource=True)

    @tf.function
    def fit(rows):
        weights.assign([1.0, 2.0])
        total = 0.0
        for batch in Dataset.from_tensor_slices(rows).batch(2):
            total += tf.reduce_sum(batch * weights)
            weights.assign_sub(0.1 * total * tf.reduce_mean(batch, 0))
        return total, weights.read_value()

    cases.add("fitted", list(fit(cases.feed(cases.floats(5, 2)))))
    cases.check()


def test_whole_datasets_inside_functions(cases):
    @tf.function
    def total(rows):
        result = tf.zeros([2])
        for batch in Dataset.from_tensor_slices(rows).shuffle(4, seed=1).batch(2):
            result = result * 2 + tf.reduce_sum(batch, 0)
        return result

    @tf.function
    def first_two(rows):
        iterator = iter(Dataset.from_tensor_slices(rows))
        return next(iterator) - iterator.get_next_as_optional().get_value()

    rows = cases.feed(cases.floats(5, 2))
    pairs = tf.function(
        lambda: iter(Dataset.from_tensor_slices((rows, list("abcde")))).get_next_as_optional()
    )
    cases.add("optional pair", pairs().get_value())
    cases.add("made pair", tf.experimental.Optional.from_value((rows, "a")).get_value())
    words = cases.feed(np.array([["a", "b", "c"], ["d", "", "f"]]))
    cases.add(
        "joined", [tf.strings.reduce_join(words, axes, separator="-") for axes in (0, -1, [0, 1], None)]
    )
    cases.add("loop", total(rows))
    cases.add("iterator", first_two(rows))
    cases.add("single", Dataset.from_tensor_slices(rows).batch(9).get_single_element())
    cases.add("empty", Dataset.range(0).reduce(np.int64(4), lambda state, n: state + n))
    cases.check()
