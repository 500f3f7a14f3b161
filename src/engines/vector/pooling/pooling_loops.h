// The innermost loop of max pooling that passes over NaN.
#pragma once

#include "engines/vector/fold_loops.h"

namespace graphmill::vector {

// For each channel, the largest of `floor` and the points' numbers. The grid has whole lines.
void find_largest_numbers(const float* source, const PointGrid& grid, std::int64_t channels, float floor,
                          float* target);

}  // namespace graphmill::vector
