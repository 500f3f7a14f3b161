// What Dense and the convolutions share: inputs (x, weights, bias?, residual?) and an activation.
#pragma once

#include "engines/vector/matrix/destination.h"
#include "ir/kernel_context.h"
#include "ops/nn/epilogue.h"

namespace graphmill::vector {

constexpr int weights_input = 1;

inline Destination destination_of(const KernelContext& context, int64_t columns,
                                  const Activation& activation) {
  const auto optional = [&](int index) {
    return context.has_input(index) ? context.input(index).as<const float>() : nullptr;
  };
  const int64_t stride = context.row_stride != 0 ? context.row_stride : columns;
  return {context.output().as<float>(), stride,     optional(bias_input),
          optional(residual_input),     activation, context.tail};
}

}  // namespace graphmill::vector
