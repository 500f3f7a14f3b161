// The innermost loops of Reduce.
#pragma once

#include "engines/vector/reduction/lines.h"
#include "ops/reduction/reduction.h"

namespace graphmill::vector {

// A Reduce cuts a longer row into parts, which threads can share.
constexpr int64_t longest_whole_row = 32768;

// Writes one element for each line. Only a mean heeds the divisor. A line's result does not depend on the
// group that it is in, provided that fewer than 16 columns are never parted.
using ReductionLoop = void (*)(const LineGroup& lines, double divisor);

// Null where the type has none.
ReductionLoop reduction_loop_for(Reduction reduction, ElementType type);

}  // namespace graphmill::vector
