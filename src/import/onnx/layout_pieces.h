// Short names for the small steps that converters are composed of.
#pragma once

#include "import/onnx/compose.h"

namespace graphmill::onnx {

constexpr int64_t to_the_end = std::numeric_limits<int64_t>::max();

// op(x, number), with the number in x's element type.
Value* with_scalar(NodeContext& node, const Op& op, Value* x, double number);

// To constant sizes, of which one may be -1.
Value* reshape_to(NodeContext& node, Value* x, const Shape& sizes);
Value* reshape_like(NodeContext& node, Value* x, Value* like);
Value* insert_axes(NodeContext& node, Value* x, const Shape& axes);
Value* drop_axes(NodeContext& node, Value* x, const Shape& axes);
Value* slice_on(NodeContext& node, Value* x, int64_t axis, int64_t start, int64_t end, int64_t step = 1);
// The entry at `index` of the axis, which goes.
Value* entry_on(NodeContext& node, Value* x, int64_t axis, int64_t index);
Value* join_on(NodeContext& node, std::vector<Value*> parts, int64_t axis);
// The int64 vector 0, 1, 2 and so on, below a count of one element.
Value* range_below(NodeContext& node, Value* count);
// A tensor of the shape whose elements are their own row-major positions.
Value* positions_in(NodeContext& node, Value* shape);

}  // namespace graphmill::onnx
