// Ops on sequences whose elements are all set, and may differ in shape. Negative positions count from the
// end.
#pragma once

#include "ops/shape/shape.h"

namespace graphmill {

struct SequenceJoinAttributes {
  // Of the elements.
  TensorType type;
  int64_t axis = 0;
  // Whether the axis is a new one.
  bool stacks = false;
  void visit(AttributeVisitor& visitor) {
    visitor.field("type", type);
    visitor.field("axis", axis);
    visitor.field("stack", stacks);
  }
};

struct SequenceCutAttributes {
  int64_t axis = 0;
  // Whether the elements lose the axis, on which they must have size 1.
  bool squeezes = false;
  void visit(AttributeVisitor& visitor) {
    visitor.field("axis", axis);
    visitor.field("squeeze", squeezes);
  }
};

namespace ops {
extern const Op sequence_insert;
extern const Op sequence_erase;
extern const Op sequence_cut;
extern const Op sequence_join;
}  // namespace ops

void register_sequence_edit_ops(OpList& list);

}  // namespace graphmill
