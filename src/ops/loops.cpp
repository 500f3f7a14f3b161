#include "ops/loops.h"

#include "ops/type_rules.h"

namespace graphmill {

Walk Walk::broadcasting(std::span<const int64_t> from, const Shape& to) {
  Shape strides = strides_of(from);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return {to, std::move(strides)};
}

Lines::Lines(std::span<const int64_t> shape, int64_t axis) {
  const int along = normalise_axis(axis, std::ssize(shape));
  length = shape[along];
  stride = element_count(shape.subspan(along + 1));
  count = element_count(shape.first(along)) * stride;
}

}  // namespace graphmill
