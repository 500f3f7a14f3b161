#include "passes/common/permutations.h"

#include <algorithm>
#include <numeric>

namespace graphmill {

Shape identity_permutation(int64_t count) {
  Shape axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

bool moves_only_unit_axes(const Shape& permutation, const Dims& shape) {
  Shape others;
  for (const int64_t axis : permutation) {
    if (shape[axis] != 1) others.push_back(axis);
  }
  return std::ranges::is_sorted(others);
}

}  // namespace graphmill
