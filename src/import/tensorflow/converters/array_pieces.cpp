#include "import/tensorflow/converters/array_pieces.h"

#include <algorithm>
#include <cstring>

#include "ops/control/requirements.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/indexing/indexing.h"
#include "ops/reduction/reduction.h"
#include "ops/shape/axis_lists.h"
#include "ops/shape/movement.h"

namespace graphmill::tensorflow {

Value* integer_scalar(NodeContext& node, int64_t value) {
  return node.constant(Tensor::from_integers(ElementType::int64, {}, {value}));
}

Value* zero_like(NodeContext& node, const Value* like) {
  const ElementType type = like->type().element;
  if (type == ElementType::handle) fail(ErrorKind::unsupported, "a resource or variant has no zero");
  Tensor zero = Tensor::uninitialised(type, {});
  std::memset(zero.data, 0, zero.bytes());
  return node.constant(std::move(zero));
}

int64_t required_integer(const NodeContext& node, int index, std::string_view what) {
  const Shape values = node.required_integers(index, what);
  if (values.size() != 1) fail(ErrorKind::bad_model, "{} must be one number, not {}", what, values.size());
  return values.front();
}

Value* non_negative(NodeContext& node, Value* integers) {
  const std::optional<Dims>& contents = integers->type().contents;
  const auto is_proved = [](const Dim& value) { return value.is_known() && value.lowest() >= 0; };
  return contents && std::ranges::all_of(*contents, is_proved) ? integers
                                                               : node.add(ops::non_negative, {integers});
}

Value* required(NodeContext& node, Value* x, Value* conditions, std::string message) {
  if (is_proved(ops::require, x->type(), conditions->type())) return x;
  return node.add(ops::require, {x, conditions}, RequirementAttributes{std::move(message)});
}

Value* with_shape(NodeContext& node, Value* x, Value* sizes, std::string message) {
  if (is_proved(ops::require_shape, x->type(), sizes->type())) return x;
  return node.add(ops::require_shape, {x, sizes}, RequirementAttributes{std::move(message)});
}

Value* shaped_like(NodeContext& node, Value* x, Value* like, std::string message) {
  if (x->type().shape && x->type().shape == like->type().shape) return x;
  return with_shape(node, x, node.add(ops::shape_of, {like}), std::move(message));
}

Value* with_nan_losing(NodeContext& node, Value* x, bool in_maximum) {
  if (!is_float(x->type().element)) return x;
  constexpr double infinity = std::numeric_limits<double>::infinity();
  return node.add(ops::where,
                  {node.add(ops::is_nan, {x}), node.scalar_like(x, in_maximum ? -infinity : infinity), x});
}

Value* length_on(NodeContext& node, Value* x, int64_t axis) {
  return node.add(ops::gather, {node.add(ops::shape_of, {x}), integer_scalar(node, axis)});
}

Value* rank_value(NodeContext& node, Value* x) {
  return length_on(node, node.add(ops::shape_of, {x}), 0);
}

Value* element_count_value(NodeContext& node, Value* x) {
  return node.add(ops::reduce, {node.add(ops::shape_of, {x})},
                  ReduceAttributes{.reduction = Reduction::product, .keep_dims = false});
}

Value* indices_below(NodeContext& node, Value* limit) {
  return node.add(ops::range,
                  {integer_scalar(node, 0), node.cast(limit, ElementType::int64), integer_scalar(node, 1)});
}

Value* sizes_between(NodeContext& node, Value* x, int64_t first, int64_t end) {
  return node.add(ops::slice, {node.add(ops::shape_of, {x}), node.integers({first}), node.integers({end})});
}

Value* with_axis(NodeContext& node, Value* x, int64_t axis) {
  return node.add(ops::unsqueeze, {x, node.integers({axis})});
}

Value* flattened(NodeContext& node, Value* x) {
  return x->type().has_rank(1) ? x : compose::reshape(node, x, {node.integers({-1})});
}

Value* only_element(NodeContext& node, Value* x) {
  return x->type().has_rank(0) ? x : compose::reshape(node, x, {node.integers({})});
}

Value* aligned_to_front(NodeContext& node, Value* x, Value* like) {
  Value* missing = node.add(ops::sub, {rank_value(node, like), rank_value(node, x)});
  Value* ones = node.add(ops::expand, {integer_scalar(node, 1), missing});
  return compose::reshape(node, x, {node.add(ops::shape_of, {x}), ones});
}

Value* spread_like(NodeContext& node, Value* x, Value* like) {
  return node.add(ops::expand, {x, node.add(ops::shape_of, {like})});
}

}  // namespace graphmill::tensorflow
