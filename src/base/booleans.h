// Kernels rely on a boolean being the byte 0 or 1. Other programs take any byte but 0 for true.
#pragma once

#include "base/tensor.h"

namespace graphmill {

// For a tensor that comes from outside. Gives a copy if it holds booleans of other bytes, and never writes to
// it.
Tensor with_normal_booleans(Tensor tensor);

}  // namespace graphmill
