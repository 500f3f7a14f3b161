// The innermost loop of Rotary. The target may be the source.
#pragma once

#include "engines/vector/normalisation/normalisation_loops.h"
#include "ops/nn/rotary.h"

namespace graphmill::vector {

// Turns the first `pairs` pairs of each row, and copies the rest. The tables do not repeat along a row.
void rotate_rows(const RowBlock<float>& block, const Coefficients<float>& cosines,
                 const Coefficients<float>& sines, int64_t pairs, const RotaryAttributes& attributes);

}  // namespace graphmill::vector
