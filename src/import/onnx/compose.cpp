#include "import/onnx/compose.h"

#include "ops/common/type_rules.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/indexing/indexing.h"
#include "ops/shape/movement.h"

namespace graphmill::onnx {
Value* list_operand(NodeContext& node, std::string_view attribute, int input) {
  return node.has(attribute) ? list(node, node.integers(attribute)) : node.optional_input(input);
}

Value* widen(NodeContext& node, Value* x) {
  const bool is_narrow_float = is_float(element_of(x)) && element_of(x) != ElementType::float64;
  return cast(node, x, is_narrow_float ? ElementType::float32 : ElementType::float64);
}

Value* axes_from(NodeContext& node, Value* x, int64_t first) {
  if (first < 0) first = normalise_axis(first, rank_of(x));
  if (x->type().shape) return list(node, counting(first, rank_of(x)));
  Value* rank = node.add(ops::squeeze, {node.add(ops::shape_of, {node.add(ops::shape_of, {x})})});
  return node.add(ops::range, {scalar(node, static_cast<double>(first), rank), rank, scalar(node, 1, rank)});
}

Value* align_at(NodeContext& node, Value* x, int64_t axis, const Value* like) {
  const int rank = rank_of(like) - normalise_axis(axis, rank_of(like));
  return rank_of(x) >= rank ? x : node.add(ops::unsqueeze, {x, list(node, counting(rank_of(x), rank))});
}

Value* reduce(NodeContext& node, Reduction reduction, Value* x, Value* axes) {
  return node.add(ops::reduce, {x, axes}, ReduceAttributes{.reduction = reduction, .empty_means_all = false});
}

Value* absolute_power(NodeContext& node, Value* x, double p) {
  if (!(p > 0)) fail(ErrorKind::bad_model, "p must be positive, but is {}", p);
  if (p == 2) return node.add(ops::mul, {x, x});
  Value* magnitude = node.add(ops::abs, {x});
  return p == 1 ? magnitude : node.add(ops::pow, {magnitude, scalar(node, p, x)});
}

Value* root(NodeContext& node, Value* x, double p) {
  if (p == 2) return node.add(ops::sqrt, {x});
  return p == 1 ? x : node.add(ops::pow, {x, scalar(node, 1 / p, x)});
}

}  // namespace graphmill::onnx
