"""String ops, lookup tables and the parsing of tf.train.Example."""

import numpy as np
import tensorflow as tf

raw = tf.raw_ops
TEXTS = np.array([b" The  quick,fox ", b"", b"a,,b,", "Größe\t9".encode(), b"x" * 70, b"  "])


def test_strings_are_edited_split_and_hashed(shaped_cases):
    cases = shaped_cases
    for op in ("StringLower", "StringUpper", "StringStrip", "StringLength"):
        cases.op(op, input=TEXTS.reshape(2, 3))
    cases.op("StringLength", input=TEXTS, unit="UTF8_CHAR")
    cases.op("StringToHashBucketFast", input=TEXTS, num_buckets=2**40 + 7)
    cases.op("StringJoin", inputs=[np.array("<"), TEXTS, TEXTS[::-1]], separator="--")
    for separator in ("", " ", ", ", ","):
        for skip_empty in (False, True):
            cases.op("StringSplit", input=TEXTS[[0, 1, 2, 5]], delimiter=separator, skip_empty=skip_empty)
        for limit in (-1, 1):
            cases.op("StringSplitV2", input=TEXTS, sep=separator, maxsplit=limit)
    cases.op("StaticRegexReplace", input=TEXTS, pattern="([a-e])", rewrite=r"<\1>")
    cases.op("RegexReplace", input=TEXTS, pattern=np.array(" +"), rewrite="_", replace_global=False)
    cases.op("StaticRegexFullMatch", input=TEXTS, pattern="[a-z,]*")
    cases.op("RegexFullMatch", input=TEXTS, pattern="Gr..e.*")
    cases.check()


def test_strings_convert_to_and_from_numbers(cases):
    floats = np.float32([0, -1.5, 1e-7, 123456.789, np.inf])
    for options in ({}, {"precision": 2, "width": 9, "fill": "0"}, {"scientific": True}, {"shortest": True}):
        cases.op("AsString", input=floats, **options)
    for values in (np.int64([-(2**62), 7]), np.uint8([255]), np.array([True, False])):
        cases.op("AsString", input=values)
    cases.op("AsString", input=np.int32([-3, 12]), width=5, fill="-")
    cases.op("StringToNumber", string_tensor=np.array(["1.5", " -2e3 ", "inf"]))
    for dtype in (tf.int32, tf.int64, tf.float64):
        cases.op("StringToNumber", string_tensor=np.array([["12", "-7"]]), out_type=dtype)
    for dtype in (tf.uint8, tf.int16, tf.float32):
        for order in (True, False):
            cases.op(
                "DecodeRaw", bytes=np.array(["abcdefgh", "12345678"]), out_type=dtype, little_endian=order
            )
    cases.check()


def test_strings_move_like_other_elements(shaped_cases):
    cases = shaped_cases
    texts = TEXTS.reshape(2, 3)
    cases.op("GatherV2", params=texts, indices=np.int32([2, 0]), axis=1)
    cases.op("GatherNd", params=texts, indices=np.int32([[1, 0]]))
    cases.op("ConcatV2", values=[texts, texts[::-1]], axis=1)
    cases.op("Slice", input=texts, begin=[0, 1], size=[2, 2])
    cases.op("SelectV2", condition=np.array([True, False, True]), t=texts, e="no")
    cases.op("NotEqual", x=texts, y="")
    cases.op("PadV2", input=texts, paddings=[[1, 0], [0, 2]], constant_values="pad")
    cases.op("Tile", input=texts, multiples=[2, 2])
    cases.op("Transpose", x=texts, perm=[1, 0])
    cases.op("Reshape", tensor=texts, shape=[3, -1])
    cases.op("Fill", dims=[2], value=np.array("same"))
    cases.check()


def test_tables_find_what_was_put_in(cases, tmp_path):
    # A placeholder made inside control_dependencies would take the edge, and feeding it would cut that.
    words = cases.feed([["b", "missing"], ["a", "a\t1.5"]])
    numbers = cases.feed(np.int64([1, 2, 3]))
    fixed = raw.HashTableV2(key_dtype=tf.string, value_dtype=tf.int32, shared_name="fixed")
    with tf.control_dependencies([raw.InitializeTableV2(table_handle=fixed, keys=["a", "b"], values=[4, 5])]):
        cases.op("LookupTableFindV2", table_handle=fixed, keys=words, default_value=-1)
        cases.op("LookupTableSizeV2", table_handle=fixed)

    path = tmp_path / "words.txt"
    path.write_bytes(b"a\t1.5\r\nb\t-2\nmissing\t3")
    for key, value, default in ((0, 1, tf.constant(0.0)), (-2, -1, tf.constant(-1, tf.int64))):
        table = raw.HashTableV2(key_dtype=tf.string, value_dtype=default.dtype, shared_name=f"file{key}")
        filled = raw.InitializeTableFromTextFileV2(
            table_handle=table, filename=str(path), key_index=key, value_index=value, vocab_size=2, offset=10
        )
        with tf.control_dependencies([filled]):
            cases.op("LookupTableFindV2", table_handle=table, keys=words, default_value=default)

    table = raw.MutableHashTableV2(key_dtype=tf.int64, value_dtype=tf.string)
    last = tf.no_op()
    for op, keys, values in (
        ("Insert", [1, 2], {"values": ["one", "two"]}),
        ("Insert", [2, 3], {"values": ["deux", "trois"]}),
        ("Remove", [1, 7], {}),
        ("Import", [3], {"values": ["drei"]}),
    ):
        with tf.control_dependencies([last]):
            changed = cases.build(
                f"LookupTable{op}V2", table_handle=table, keys=tf.constant(keys, tf.int64), **values
            )
        with tf.control_dependencies([changed]):
            last = cases.op("LookupTableFindV2", table_handle=table, keys=numbers, default_value="?")
    with tf.control_dependencies([last]):
        cases.op("LookupTableExportV2", table_handle=table, Tkeys=tf.int64, Tvalues=tf.string)
    cases.check()


def test_text_becomes_padded_token_numbers(cases):
    cases.declared = "batch"
    tokens = tf.strings.split(tf.strings.lower(cases.feed(TEXTS)))
    cases.add("tokens", tf.strings.to_hash_bucket_fast(tokens, 100).to_tensor(shape=[None, 3]))
    cases.check()


def example(**features) -> bytes:
    message = tf.train.Example()
    for key, values in features.items():
        kind = {bytes: "bytes_list", float: "float_list", int: "int64_list"}[type(values[0])]
        getattr(message.features.feature[key], kind).value.extend(values)
    return message.SerializeToString(deterministic=True)


def test_examples_give_dense_sparse_and_ragged_features(shaped_cases):
    cases = shaped_cases
    records = np.array(
        [
            example(age=[31], box=[1.1, 2.0, 3.0, 4.1], tags=[b"a", b"bc"], path=[1, -2, 3, 4]),
            example(age=[-7], name=[b"Ada"]),
            example(age=[2], tags=[b"d"], path=[5, 6]),
        ]
    )
    features = {
        "age": tf.io.FixedLenFeature([], tf.int64),
        "box": tf.io.FixedLenFeature([2, 2], tf.float32, [[0, 0], [9, 9]]),
        "name": tf.io.FixedLenFeature([1], tf.string, ["nobody"]),
        "path": tf.io.FixedLenSequenceFeature([2], tf.int64, allow_missing=True, default_value=-1),
        "tags": tf.io.VarLenFeature(tf.string),
    }
    ragged = {
        "path": tf.io.RaggedFeature(tf.int64),
        "tags": tf.io.RaggedFeature(tf.string, row_splits_dtype=tf.int64),
    }
    for given in (records, records[0]):
        for label, parsed in (("mixed", features), ("ragged", ragged)):
            # The Python wrapper builds ragged tensors differently for a scalar, so it must know the rank.
            fed = tf.ensure_shape(cases.feed(given), [None] * given.ndim)
            cases.add(label, tf.nest.flatten(tf.io.parse_example(fed, parsed), expand_composites=True))
    keys = {"sparse_keys": ["tags", "path"], "dense_keys": ["box"], "sparse_types": [tf.string, tf.int64]}
    dense = {"dense_defaults": [cases.floats(4)], "dense_shapes": [[4]]}
    cases.op("ParseExample", serialized=records, names=[], **keys, **dense)
    cases.op("ParseSingleExample", serialized=records[2], num_sparse=2, **keys, **dense)
    cases.check()
