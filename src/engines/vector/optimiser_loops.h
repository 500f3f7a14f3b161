// The innermost loops of the optimisers.
#pragma once

#include "ops/state/optimiser.h"

namespace graphmill::vector {

// Updates `count` elements of each variable, from element `start` on.
void optimise(const OptimiserStep& step, const float* gradient, int64_t start, int64_t count);

}  // namespace graphmill::vector
