// The innermost loops of the scatters that do arithmetic.
#pragma once

#include "ops/indexing/scatter.h"

namespace graphmill::vector {

// A slice of the updates, and the slice of the target that it goes into.
struct SlicePair {
  int64_t indexed;
  int64_t dense;
};

// Combines the pairs in order. A slice has `length` elements.
using CombineLoop = void (*)(std::span<const SlicePair> pairs, int64_t length, const void* updates,
                             void* target);

// Null where there is none, as for `replace`.
CombineLoop combine_loop_for(Combine combine, ElementType type);

}  // namespace graphmill::vector
