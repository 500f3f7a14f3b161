// Variables, which belong to the State by name, and the other ops that exist for their order or their effect.
#pragma once

#include "ir/op.h"

namespace graphmill {

// State::named<Variable>(name). The elements may be a mapped checkpoint's, so the first update copies them.
struct Variable {
  std::optional<Tensor> value;
  bool is_writable = false;
  // Grows whenever the elements are written where they lie, so that copies of them can tell.
  uint64_t writes = 0;
};

// `type` is what the model declares. A value that contradicts it is an error.
struct VariableAttributes {
  std::string name;
  TensorType type;
  void visit(AttributeVisitor& visitor) {
    visitor.field("name", name);
    visitor.field("type", type);
  }
};

// Whether the value can be written over the variable's elements.
bool has_room(const Variable& variable, const TensorView& value);
// Whether a value has the type that is declared for its variable.
bool fits(const TensorView& value, const TensorType& declared);

namespace ops {
extern const Op read_variable;
extern const Op assign_variable;
extern const Op is_variable_set;
extern const Op no_op;
extern const Op check;  // Assert
}  // namespace ops

void register_variable_ops(OpList& list);

}  // namespace graphmill
