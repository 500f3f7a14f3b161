// Ops that find values among others. Positions and counts are int64. NaN equals nothing.
#pragma once

#include "ir/op.h"

namespace graphmill {

struct SearchSortedAttributes {
  // Whether a value goes after those that equal it.
  bool after_equals = false;
  void visit(AttributeVisitor& visitor) { visitor.field("after_equals", after_equals); }
};

struct UniqueSlicesAttributes {
  int64_t axis = 0;
  // Otherwise the slices are in the order in which they first occur.
  bool is_sorted = true;
  void visit(AttributeVisitor& visitor) {
    visitor.field("axis", axis);
    visitor.field("sorted", is_sorted);
  }
};

namespace ops {
// (vector): where each distinct value first occurs, which of them each element is, and how often each occurs.
extern const Op unique;
// (x), UniqueSlicesAttributes: the same for the slices along an axis. NaN sorts last, and here equals NaN.
extern const Op unique_slices;
// (vector in that order, x): the position of each element of x in the vector, or else the vector's length.
extern const Op find_sorted;
extern const Op difference;  // (vector, others): the positions of the elements that are not among the others.
// (sorted[rows, n], values[rows, m]), SearchSortedAttributes: where each value would go in its row.
extern const Op search_sorted;
}  // namespace ops

void register_search_ops(OpList& list);

}  // namespace graphmill
