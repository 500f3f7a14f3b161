// Elementwise ops that broadcast their inputs as NumPy does. Both operands have one element type.
#pragma once

#include "ir/op.h"

namespace graphmill {

namespace ops {
// Integers wrap. Integer Div truncates, and fails on a zero divisor.
extern const Op add, sub, mul, div;
extern const Op floor_mod;     // With the divisor's sign.
extern const Op truncate_mod;  // With the dividend's sign.
extern const Op pow;           // The exponent may have any number type; the result has the base's.
extern const Op max, min;      // NaN wins.
extern const Op prelu;         // (x, slope), named PRelu.
extern const Op equal, less, less_or_equal;
extern const Op logical_and, logical_or, logical_xor;  // Named And, Or and Xor.
extern const Op where;                                 // (condition, if_true, if_false)
}  // namespace ops

void register_binary_ops(OpList& list);

}  // namespace graphmill
