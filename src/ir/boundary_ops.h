// The ops at a graph's boundary. Since outputs are nodes too, being an output is an ordinary use.
#pragma once

#include "ir/op.h"

namespace graphmill {

// The input's name is its value's name.
struct InputAttributes {
  TensorType type;
  void visit(AttributeVisitor& visitor) { visitor.field("type", type); }
};

struct ConstantAttributes {
  Tensor value;
  void visit(AttributeVisitor& visitor) { visitor.field("value", value); }
};

struct OutputAttributes {
  std::string name;
  void visit(AttributeVisitor& visitor) { visitor.field("name", name); }
};

namespace ops {
extern const Op input;
extern const Op constant;
extern const Op output;
}  // namespace ops

void register_boundary_ops(OpList& list);

}  // namespace graphmill
