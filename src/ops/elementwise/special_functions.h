// The rarer arithmetic. Ops of two inputs broadcast them, and both have one element type.
#pragma once

#include "ir/op.h"

namespace graphmill {

namespace ops {
// Floats. LogGamma is the logarithm of the gamma function's magnitude.
extern const Op log1p, erfc, log_gamma, digamma;
extern const Op atan2;  // (y, x)
// Integers. A zero divisor is an error. A shift is clamped to [0, bits - 1], and keeps the sign to the right.
extern const Op floor_div, bit_and, bit_or, bit_xor, shift_left, shift_right;
// (x), CastAttributes: the same bytes as another type. The last axis comes or goes where the sizes differ.
extern const Op bitcast;
// (x, axis), CumSumAttributes. Defined with CumSum.
extern const Op cum_product;
}  // namespace ops

void register_special_function_ops(OpList& list);

}  // namespace graphmill
