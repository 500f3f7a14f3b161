// Stands in a branch for work that cannot be done, so that only a run which takes the branch fails.
#pragma once

#include "ir/op.h"

namespace graphmill {

struct RefusalAttributes {
  // Of the result that it never gives.
  TensorType type;
  std::string message;
  void visit(AttributeVisitor& visitor) {
    visitor.field("type", type);
    visitor.field("message", message);
  }
};

namespace ops {
extern const Op refuse;
}  // namespace ops

void register_refusal_ops(OpList& list);

}  // namespace graphmill
