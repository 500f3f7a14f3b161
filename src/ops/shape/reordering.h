// Ops that put elements in an order that another input gives.
#pragma once

#include "ir/op.h"

namespace graphmill {

struct ReverseSequenceAttributes {
  int64_t batch_axis = 0;
  int64_t time_axis = 1;
  void visit(AttributeVisitor& visitor) {
    visitor.field("batch_axis", batch_axis);
    visitor.field("time_axis", time_axis);
  }
};

namespace ops {
extern const Op permute;
extern const Op reverse_sequence;
}  // namespace ops

void register_reordering_ops(OpList& list);

}  // namespace graphmill
