// The innermost loop of ReLU's gradient.
#pragma once

#include "engines/vector/broadcast.h"

namespace graphmill::vector {

// The runs are the gradient and the activation's input. The target may be either.
void relu_gradient(const Runs& runs, float leak, float* target, int64_t count);

}  // namespace graphmill::vector
