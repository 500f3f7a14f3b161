// Ops that find values among others. Positions and counts are int64. NaN equals nothing.
#pragma once

#include "ir/op.h"

namespace graphmill {

struct SearchSortedAttributes {
  // Whether a value goes after those that equal it.
  bool after_equals = false;
  void visit(AttributeVisitor& visitor) { visitor.field("after_equals", after_equals); }
};

namespace ops {
// (vector): where each distinct value first occurs, which of them each element is, and how often each occurs.
extern const Op unique;
extern const Op difference;  // (vector, others): the positions of the elements that are not among the others.
// (sorted[rows, n], values[rows, m]), SearchSortedAttributes: where each value would go in its row.
extern const Op search_sorted;
}  // namespace ops

void register_search_ops(OpList& list);

}  // namespace graphmill
