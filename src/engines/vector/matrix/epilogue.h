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
  return {context.output().as<float>(), columns,    optional(bias_input),
          optional(residual_input),     activation, context.tail};
}

}  // namespace graphmill::vector
