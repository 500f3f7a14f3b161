// The elements that Concat, Split and Slice copy, for the kernels of every engine.
#pragma once

#include "ir/kernel_context.h"
#include "ops/common/strided_walk.h"

namespace graphmill {

// Where a part lies in the whole, if it begins at `start` along the axis.
StridedRegion part_region(const Shape& whole, const Shape& part, int axis, int64_t start);

// Where a Slice's output lies in its first input.
StridedRegion sliced_region(const KernelContext& context);

}  // namespace graphmill
