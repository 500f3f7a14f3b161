#include "import/onnx/layout_pieces.h"

#include "ops/indexing/indexing.h"
#include "ops/shape/movement.h"

namespace graphmill::onnx {

Value* with_scalar(NodeContext& node, const Op& op, Value* x, double number) {
  return node.add(op, {x, scalar(node, number, x)});
}

Value* reshape_to(NodeContext& node, Value* x, const Shape& sizes) {
  return reshape(node, x, {list(node, sizes)});
}

Value* reshape_like(NodeContext& node, Value* x, Value* like) {
  return reshape(node, x, {node.add(ops::shape_of, {like})});
}

Value* insert_axes(NodeContext& node, Value* x, const Shape& axes) {
  return axes.empty() ? x : node.add(ops::unsqueeze, {x, list(node, axes)});
}

Value* drop_axes(NodeContext& node, Value* x, const Shape& axes) {
  return node.add(ops::squeeze, {x, list(node, axes)});
}

Value* slice_on(NodeContext& node, Value* x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  return node.add(ops::slice,
                  {x, list(node, {start}), list(node, {end}), list(node, {axis}), list(node, {step})});
}

Value* entry_on(NodeContext& node, Value* x, int64_t axis, int64_t index) {
  Value* position = node.constant(Tensor::from_integers(ElementType::int64, {}, {index}));
  return node.add(ops::gather, {x, position}, AxisAttributes{axis});
}

Value* join_on(NodeContext& node, std::vector<Value*> parts, int64_t axis) {
  return node.add(ops::concat, std::move(parts), AxisAttributes{axis});
}

Value* range_below(NodeContext& node, Value* count) {
  Value* limit = reshape_to(node, cast(node, count, ElementType::int64), {});
  return node.add(ops::range, {scalar(node, 0, limit), limit, scalar(node, 1, limit)});
}

Value* positions_in(NodeContext& node, Value* shape) {
  Value* count = node.add(ops::reduce, {shape}, ReduceAttributes{.reduction = Reduction::product});
  return reshape(node, range_below(node, count), {shape});
}

}  // namespace graphmill::onnx
