"""TensorArrays, stacks and TensorLists."""

import numpy as np
import tensorflow as tf

raw = tf.raw_ops
FLOAT = {"element_dtype": tf.float32}


def new_array(size, **attributes):
    return raw.TensorArrayV3(size=size, dtype=tf.float32, clear_after_read=False, **attributes)


def test_arrays_give_back_what_was_written(shaped_cases):
    cases = shaped_cases
    handle, flow = new_array(1, dynamic_size=True, element_shape=[2])
    rows = cases.feed(cases.floats(2, 2))
    flow = raw.TensorArrayScatterV3(handle=handle, indices=[3, 0], value=rows, flow_in=flow)
    flow = raw.TensorArrayWriteV3(handle=handle, index=1, value=cases.feed(cases.floats(2)), flow_in=flow)
    cases.op("TensorArraySizeV3", handle=handle, flow_in=flow)
    array = {"handle": handle, "flow_in": flow, "dtype": tf.float32}
    cases.op("TensorArrayReadV3", index=np.int32(3), **array)
    cases.op("TensorArrayReadV3", index=2, **array)
    cases.op("TensorArrayGatherV3", indices=np.int32([1, 2, 3, 1]), **array)
    cases.op("TensorArrayGatherV3", indices=np.int32([]), element_shape=[2], **array)

    handle, flow = new_array(3)
    lengths = cases.feed(np.int64([2, 0, 3]))
    rows = cases.feed(cases.floats(5, 2))
    flow = raw.TensorArraySplitV3(handle=handle, value=rows, lengths=lengths, flow_in=flow)
    cases.op("TensorArrayReadV3", handle=handle, index=2, flow_in=flow, dtype=tf.float32)
    cases.op("TensorArraySizeV3", handle=handle, flow_in=flow)
    cases.op("TensorArrayConcatV3", handle=handle, flow_in=flow, dtype=tf.float32)
    cases.check()


def test_gradient_arrays_add_writes_and_have_zeros_elsewhere(shaped_cases):
    cases = shaped_cases
    x = cases.feed(cases.floats(3, 2))
    handle, flow = new_array(3)
    flow = raw.TensorArrayScatterV3(handle=handle, indices=[0, 1, 2], value=x, flow_in=flow)
    for index in (0, 2, 2):
        gradient, flow = raw.TensorArrayGradV3(handle=handle, flow_in=flow, source="loss")
        flow = raw.TensorArrayWriteV3(handle=gradient, index=index, value=x[index], flow_in=flow)
    cases.op("TensorArrayGatherV3", handle=gradient, indices=[1, 2, 0], flow_in=flow, dtype=tf.float32)
    other, flow = raw.TensorArrayGradV3(handle=handle, flow_in=flow, source="other loss")
    cases.op("TensorArrayReadV3", handle=other, index=2, flow_in=flow, dtype=tf.float32)
    cases.check()


def test_stacks_give_the_last_push_first(cases):
    handle = raw.StackV2(max_size=-1, elem_type=tf.float32)
    last = tf.no_op()
    for element in (cases.feed(cases.floats(2)), cases.feed(cases.floats(3))):
        with tf.control_dependencies([last]):
            last = cases.op("StackPushV2", handle=handle, elem=element)
    for _ in range(2):
        with tf.control_dependencies([last]):
            last = cases.op("StackPopV2", handle=handle, elem_type=tf.float32)
    with tf.control_dependencies([last]):
        closed = raw.StackCloseV2(handle=handle)
    with tf.control_dependencies([closed]):
        cases.add("after closing", last + 1)
    cases.check()


def test_every_version_of_a_list_keeps_its_contents(shaped_cases):
    cases = shaped_cases

    def item():
        return cases.feed(cases.floats(2))

    first = raw.TensorListFromTensor(tensor=cases.feed(cases.floats(3, 2)), element_shape=[-1])
    changed = raw.TensorListSetItem(input_handle=first, index=1, item=item())
    sibling = raw.TensorListSetItem(input_handle=first, index=2, item=item())
    popped, last = raw.TensorListPopBack(input_handle=changed, element_shape=-1, **FLOAT)
    cases.add("popped", last)
    lists = {
        "first": first,
        "changed": changed,
        "sibling": sibling,
        "popped": popped,
        "pushed": raw.TensorListPushBack(input_handle=popped, tensor=item()),
        "regrown": raw.TensorListResize(input_handle=popped, size=4),
        "extended": raw.TensorListSetItem(
            input_handle=first, index=4, item=item(), resize_if_index_out_of_bounds=True
        ),
        "scattered": raw.TensorListScatterIntoExistingList(input_handle=first, tensor=[item()], indices=[3]),
        "zeros": raw.ZerosLike(x=first),
        "sum": raw.AddN(inputs=[changed, sibling]),
    }
    for label, handle in lists.items():
        cases.add(label, raw.TensorListStack(input_handle=handle, element_shape=-1, **FLOAT))
        cases.add(label, raw.TensorListLength(input_handle=handle))
    cases.check()


def test_lists_are_made_and_read_in_every_way(shaped_cases):
    cases = shaped_cases
    rows = cases.feed(cases.floats(3, 2))
    reserved = raw.TensorListReserve(element_shape=[-1, 2], num_elements=3, **FLOAT)
    empty = raw.EmptyTensorList(element_shape=-1, max_num_elements=-1, **FLOAT)
    cases.op("TensorListGetItem", input_handle=reserved, index=1, element_shape=np.int32([4, -1]), **FLOAT)
    cases.op("TensorListStack", input_handle=reserved, element_shape=[1, 2], num_elements=3, **FLOAT)
    cases.op("TensorListStack", input_handle=empty, element_shape=[2], **FLOAT)
    for handle in (reserved, empty):
        cases.op("TensorListElementShape", input_handle=handle, shape_type=tf.int32)
    for size in (-1, 6):
        handle = raw.TensorListScatterV2(tensor=rows, indices=[4, 0, 2], element_shape=[2], num_elements=size)
        cases.op("TensorListLength", input_handle=handle)
        cases.op(
            "TensorListGather", input_handle=handle, indices=np.int32([1, 4]), element_shape=[2], **FLOAT
        )
    split = raw.TensorListSplit(tensor=rows, element_shape=[-1, 2], lengths=cases.feed(np.int64([1, 2])))
    cases.op("TensorListConcat", input_handle=split, **FLOAT)
    longer = raw.TensorListResize(input_handle=split, size=3)
    lengths = np.int64([1, 2, 4])
    cases.op("TensorListConcatV2", input_handle=longer, element_shape=[-1, 2], leading_dims=lengths, **FLOAT)
    words = raw.TensorListFromTensor(tensor=cases.feed(["a", "", "bc"]), element_shape=np.int32([]))
    cases.op("TensorListStack", input_handle=words, element_shape=-1, element_dtype=tf.string)
    cases.check()


def test_a_long_loop_of_writes_to_a_list_can_still_read_its_first_version(cases):
    first = raw.TensorListFromTensor(tensor=cases.feed(cases.floats(20_000)), element_shape=np.int32([]))

    def step(index, handle):
        mirrored = raw.TensorListGetItem(input_handle=first, index=19_999 - index, element_shape=-1, **FLOAT)
        return index + 1, raw.TensorListSetItem(input_handle=handle, index=index, item=mirrored)

    _, last = tf.while_loop(lambda index, _: index < 20_000, step, [0, first])
    cases.op("TensorListStack", input_handle=last, element_shape=-1, **FLOAT)
    cases.check()
