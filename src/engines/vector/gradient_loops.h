// The innermost loops of the gradients of ReLU and of pooling.
#pragma once

#include <optional>

#include "engines/vector/broadcast.h"
#include "engines/vector/fold_loops.h"

namespace graphmill::vector {

// The runs are the gradient and the activation's input. The target may be either.
void relu_gradient(const Runs& runs, float leak, float* target, int64_t count);

// In both, `gradient` is one point, and the grid has whole lines. The target has the source's layout.
// Adds each channel's gradient to the first point with that channel's maximum. Without a floor NaN is the
// largest. With one, only the numbers above it count, and where there are none the first point wins.
void add_to_maxima(const float* source, const PointGrid& grid, int64_t channels, std::optional<float> floor,
                   const float* gradient, float* target);
// Adds an equal share to each point.
void add_to_all(const PointGrid& grid, int64_t channels, const float* gradient, float* target);

}  // namespace graphmill::vector
