// Ops that pass a value on, and fail where the model's framework would reject the inputs. Unlike Assert they
// have no effects, and they vanish once the types prove that they hold.
#pragma once

#include "ir/op.h"

namespace graphmill {

struct RequirementAttributes {
  std::string message;
  void visit(AttributeVisitor& visitor) { visitor.field("message", message); }
};

namespace ops {
extern const Op require;
extern const Op require_shape;
}  // namespace ops

// Whether the types of the inputs of one of those ops show that it cannot fail.
bool is_proved(const Op& requirement, const TensorType& x, const TensorType& operand);

void register_requirement_ops(OpList& list);

}  // namespace graphmill
