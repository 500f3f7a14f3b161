// The leaf loop that looks for very small and very large numbers in an operand.
#pragma once

#include "base/tensor.h"

namespace graphmill::vector {

struct Magnitudes {
  bool has_subnormal = false;
  // Above 2^32, or infinite.
  bool has_huge = false;
};

// Finds nothing in types other than float32 and float64. It needs exact subnormals.
Magnitudes magnitudes_of(const TensorView& tensor);

}  // namespace graphmill::vector
