// Where the sums of a product or convolution go, and what happens to them on the way.
#pragma once

#include "base/element_type.h"
#include "engines/tail.h"
#include "ops/elementwise/activation.h"

namespace graphmill::vector {

// output = activation(sum + bias + addend), in rows that are `stride` apart. Bias and addend may be null.
struct Destination {
  float* output = nullptr;
  int64_t stride = 0;
  const float* bias = nullptr;
  // Laid out as the output, and may be the same memory.
  const float* addend = nullptr;
  Activation activation;
  // Gets each block once it is activated. May be null.
  const Tail* tail = nullptr;

  Destination at(int64_t row, int64_t column) const {
    const int64_t offset = row * stride + column;
    return {output + offset,
            stride,
            bias != nullptr ? bias + column : nullptr,
            addend != nullptr ? addend + offset : nullptr,
            activation,
            tail};
  }

  // Where a sum is taken in slices, each adds to the results of the one before, and the last activates.
  Destination for_slice(int64_t slice, int64_t slices) const {
    return {output,
            stride,
            slice == 0 ? bias : nullptr,
            slice == 0 ? addend : output,
            slice + 1 == slices ? activation : Activation(),
            slice + 1 == slices ? tail : nullptr};
  }
};

}  // namespace graphmill::vector
