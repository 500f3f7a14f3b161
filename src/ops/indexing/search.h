// Ops that find values among others. Positions and counts are int64. NaN equals nothing, unless said
// otherwise.
#pragma once

#include "ir/op.h"

namespace graphmill {

struct SearchSortedAttributes {
  // Whether a value goes after those that equal it.
  bool after_equals = false;
  // Gives the place of an equal element, or else the row's length. NaN then sorts last, and equals NaN.
  bool is_exact = false;
  void visit(AttributeVisitor& visitor) {
    visitor.field("after_equals", after_equals);
    visitor.field("exact", is_exact);
  }
};

struct UniqueAttributes {
  int64_t axis = 0;
  // NaN sorts last. Otherwise the slices are in the order in which they first occur.
  bool is_sorted = false;
  bool nan_equals_nan = false;
  void visit(AttributeVisitor& visitor) {
    visitor.field("axis", axis);
    visitor.field("sorted", is_sorted);
    visitor.field("equal_nan", nan_equals_nan);
  }
};

namespace ops {
extern const Op unique;
extern const Op difference;
extern const Op search_sorted;
}  // namespace ops

void register_search_ops(OpList& list);

}  // namespace graphmill
