// Elementwise ops of one input.
#pragma once

#include "ir/op.h"

namespace graphmill {

struct CastAttributes {
  ElementType to = ElementType::float32;
  void visit(AttributeVisitor& visitor) { visitor.field("to", to); }
};

namespace ops {
#define GRAPHMILL_FUNCTION(Name, name, ...) extern const Op name;
#include "ops/elementwise/unary.def"
#undef GRAPHMILL_FUNCTION
extern const Op cast;  // CastAttributes; as convert_elements.
}  // namespace ops

}  // namespace graphmill
