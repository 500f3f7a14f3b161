#include "import/onnx/compose.h"

#include <numeric>

#include "ops/binary.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/type_rules.h"
#include "ops/unary.h"

namespace graphmill::onnx {
namespace {

Shape counting(int64_t first, int64_t limit) {
  Shape values(std::max<int64_t>(limit - first, 0));
  std::iota(values.begin(), values.end(), first);
  return values;
}

}  // namespace

int rank_of(const Value* value) {
  if (!value->type().shape) {
    fail(ErrorKind::unsupported, "the rank of '{}' must be known before the model runs", value->name);
  }
  return value->type().rank();
}

Value* scalar(NodeContext& node, double value, const Value* like) {
  return node.constant(Tensor::from_doubles(element_of(like), {}, {value}));
}

Value* list(NodeContext& node, const Shape& values) {
  return node.constant(
      Tensor::from_integers(ElementType::int64, {std::ssize(values)}, {values.begin(), values.end()}));
}

Value* list_operand(NodeContext& node, std::string_view attribute, int input) {
  return node.has(attribute) ? list(node, node.integers(attribute)) : node.optional_input(input);
}

Value* cast(NodeContext& node, Value* x, ElementType to) {
  return element_of(x) == to ? x : node.add(ops::cast, {x}, CastAttributes{to});
}

Value* widen(NodeContext& node, Value* x) {
  const bool is_narrow_float = is_float(element_of(x)) && element_of(x) != ElementType::float64;
  return cast(node, x, is_narrow_float ? ElementType::float32 : ElementType::float64);
}

Value* size_on(NodeContext& node, Value* x, int64_t axis) {
  return node.add(ops::gather, {node.add(ops::shape_of, {x}), list(node, {axis})});
}

Value* size_over(NodeContext& node, Value* x, const Shape& axes) {
  Value* size = list(node, {1});
  for (const int64_t axis : axes) size = node.add(ops::mul, {size, size_on(node, x, axis)});
  return size;
}

Value* axes_from(NodeContext& node, Value* x, int64_t first) {
  if (first < 0) first = normalise_axis(first, rank_of(x));
  if (x->type().shape) return list(node, counting(first, rank_of(x)));
  Value* rank = node.add(ops::squeeze, {node.add(ops::shape_of, {node.add(ops::shape_of, {x})})});
  return node.add(ops::range, {scalar(node, static_cast<double>(first), rank), rank, scalar(node, 1, rank)});
}

Value* reshape(NodeContext& node, Value* x, std::vector<Value*> sizes) {
  Value* target = sizes.size() == 1 ? sizes.front() : node.add(ops::concat, std::move(sizes));
  return node.add(ops::reshape, {x, target}, ReshapeAttributes{.allow_zero = true});
}

Value* transpose(NodeContext& node, Value* x, Shape permutation) {
  return node.add(ops::transpose, {x}, TransposeAttributes{std::move(permutation)});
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
