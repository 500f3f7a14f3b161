#include "import/compose/builder.h"

#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/indexing/indexing.h"
#include "ops/shape/movement.h"

namespace graphmill::compose {

int rank_of(const Value* value) {
  if (!value->type().shape) {
    fail(ErrorKind::unsupported, "the rank of '{}' must be known before the model runs", value->name);
  }
  return value->type().rank();
}

Value* scalar(Builder node, double value, const Value* like) {
  return node.constant(Tensor::from_doubles(element_of(like), {}, {value}));
}

Value* list(Builder node, const Shape& values) {
  return node.constant(
      Tensor::from_integers(ElementType::int64, {std::ssize(values)}, {values.begin(), values.end()}));
}

Value* cast(Builder node, Value* x, ElementType to) {
  return element_of(x) == to ? x : node.add(ops::cast, {x}, CastAttributes{to});
}

Value* size_on(Builder node, Value* x, int64_t axis) {
  return node.add(ops::gather, {node.add(ops::shape_of, {x}), list(node, {axis})});
}

Value* size_over(Builder node, Value* x, const Shape& axes) {
  Value* size = list(node, {1});
  for (const int64_t axis : axes) size = node.add(ops::mul, {size, size_on(node, x, axis)});
  return size;
}

Value* reshape(Builder node, Value* x, std::vector<Value*> sizes) {
  Value* target = sizes.size() == 1 ? sizes.front() : node.add(ops::concat, std::move(sizes));
  return node.add(ops::reshape, {x, target}, ReshapeAttributes{.allow_zero = true});
}

Value* transpose(Builder node, Value* x, Shape permutation) {
  return node.add(ops::transpose, {x}, TransposeAttributes{std::move(permutation)});
}

}  // namespace graphmill::compose
