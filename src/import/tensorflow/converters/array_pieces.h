// What the converters of the math and array ops share. Sizes and indices that they compute are int64.
#pragma once

#include "import/compose/builder.h"
#include "import/tensorflow/node_context.h"

namespace graphmill::tensorflow {

// An int64 scalar.
Value* integer_scalar(NodeContext& node, int64_t value);
// Zero, false or the empty string, as a scalar.
Value* zero_like(NodeContext& node, const Value* like);
// The input, which must be one constant integer.
int64_t required_integer(const NodeContext& node, int index, std::string_view what);
// The same integers. A negative one is an error when the node runs.
Value* non_negative(NodeContext& node, Value* integers);
// x, or an error with the message when the node runs, unless all conditions are true.
Value* required(NodeContext& node, Value* x, Value* conditions, std::string message);
// The same, unless x has these sizes. For ops of TensorFlow that do not broadcast where ours do.
Value* with_shape(NodeContext& node, Value* x, Value* sizes, std::string message);
Value* shaped_like(NodeContext& node, Value* x, Value* like, std::string message);
// x with each NaN replaced by the infinity that loses in a maximum, or else in a minimum.
Value* with_nan_losing(NodeContext& node, Value* x, bool in_maximum);

// As scalars.
Value* length_on(NodeContext& node, Value* x, int64_t axis);
Value* rank_value(NodeContext& node, Value* x);
Value* element_count_value(NodeContext& node, Value* x);
// 0, 1 and so on, below the scalar.
Value* indices_below(NodeContext& node, Value* limit);
// The sizes from axis `first` to before `end`, where negative axes count from the end.
Value* sizes_between(NodeContext& node, Value* x, int64_t first,
                     int64_t end = std::numeric_limits<int64_t>::max());

Value* with_axis(NodeContext& node, Value* x, int64_t axis);
// A vector of all the elements.
Value* flattened(NodeContext& node, Value* x);
// The one element of x, as a scalar.
Value* only_element(NodeContext& node, Value* x);
// x with axes of size 1 at its end, so that it broadcasts against the leading axes of `like`.
Value* aligned_to_front(NodeContext& node, Value* x, Value* like);
// x broadcast to the shape of `like`.
Value* spread_like(NodeContext& node, Value* x, Value* like);

}  // namespace graphmill::tensorflow
