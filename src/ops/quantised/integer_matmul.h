// Products and convolutions of 8-bit integers, with the float steps around them. Passes make them.
#pragma once

#include "ops/nn/convolution.h"
#include "ops/nn/epilogue.h"
#include "ops/quantised/quantisation.h"

namespace graphmill {

// The inputs are (x, weights, bias?, residual?) and then these. The first two have one element, and the
// others one for each output channel.
constexpr int input_scale_input = 4;
constexpr int input_zero_input = 5;
constexpr int weight_scales_input = 6;
constexpr int weight_zeros_input = 7;

// The sums of (x - zero) * (weight - zero) are exact, and wrap in int32. In float32 they are then scaled, get
// the bias, are rounded to the quantised values of `rounding`, get the residual, are activated, and are
// quantised.
struct IntegerMatmulAttributes {
  // For IntegerDense: whether the weights are [columns, depth].
  bool transpose_weights = false;
  // For IntegerConv.
  ConvAttributes conv;
  // A type of float32 leaves the step out.
  Quantisation rounding{ElementType::float32};
  // How to read a residual of 8 bits.
  Quantisation residual{ElementType::float32};
  Activation activation;
  // A type of int32 gives the bare sums.
  Quantisation output{ElementType::float32};

  void visit(AttributeVisitor& visitor);
};

// IntegerMatMul's zero points, after its two operands.
constexpr int left_zero_input = 2;
constexpr int right_zero_input = 3;

namespace ops {
extern const Op integer_mat_mul;
extern const Op integer_dense;
extern const Op integer_conv;
}  // namespace ops

// The axis of the output that has the channels.
int channel_axis_of(const Op& op, const IntegerMatmulAttributes& attributes);

void register_integer_matmul_ops(OpList& list);

}  // namespace graphmill
