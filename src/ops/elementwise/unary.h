// Elementwise ops of one input.
#pragma once

#include "ir/op.h"

namespace graphmill {

struct CastAttributes {
  ElementType to = ElementType::float32;
  void visit(AttributeVisitor& visitor) { visitor.field("to", to); }
};

namespace ops {
// Any number type.
extern const Op neg, abs, sign;
// Floats. Round takes halves to even.
extern const Op floor, ceil, round, reciprocal, sqrt, exp, expm1, log, erf, softplus;
extern const Op sin, cos, tan, asin, acos, atan, sinh, cosh, asinh, acosh, atanh;
extern const Op is_nan;       // Float to bool.
extern const Op logical_not;  // Named Not.
extern const Op cast;         // CastAttributes; as convert_elements.
}  // namespace ops

void register_unary_ops(OpList& list);

}  // namespace graphmill
