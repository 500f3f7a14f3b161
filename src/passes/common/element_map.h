// Where a tensor's elements lie in an earlier, dense tensor, after any run of reshapes, transposes and
// slices. Two runs that move the elements alike have equal maps, however they are spelt.
#pragma once

#include "ir/graph.h"

namespace graphmill {

struct ElementMap {
  struct Factor {
    Dim size;
    Dim stride;
  };
  // Outermost first. An axis that joins others has several factors, and an axis of size 1 has none.
  using Axis = std::vector<Factor>;

  std::vector<Axis> axes;
  Dim offset;

  static ElementMap dense(const Dims& shape);

  // Unset where the new axes cut through a factor.
  std::optional<ElementMap> reshaped(const Dims& shape) const;
  ElementMap transposed(const Shape& permutation) const;
  // The map of `output`, given that this is the map of its producer's first input. Unset where that node is
  // not a mover, or moves the elements in a way that a map cannot tell.
  std::optional<ElementMap> moved_to(const Value& output) const;

  // Whether the axis provably advances by `stride` at every step.
  bool has_stride(int axis, const Dim& stride) const;
};

// Whether the node only moves elements, so that a reader of its output could find them in its input.
bool is_mover(const Node& node);

}  // namespace graphmill
