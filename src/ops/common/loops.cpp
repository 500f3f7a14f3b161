#include "ops/common/loops.h"

#include "ops/common/strided_walk.h"
#include "ops/common/type_rules.h"

namespace graphmill {

Walk Walk::broadcasting(std::span<const int64_t> from, const Shape& to) {
  return {to, broadcast_strides(Shape(from.begin(), from.end()), to.size())};
}

Lines::Lines(std::span<const int64_t> shape, int64_t axis) {
  const int along = normalise_axis(axis, std::ssize(shape));
  length = shape[along];
  stride = element_count(shape.subspan(along + 1));
  count = element_count(shape.first(along)) * stride;
}

}  // namespace graphmill
