// Keeps subnormal numbers from slowing products and convolutions.
#pragma once

#include "engines/engine.h"

namespace graphmill::vector {

// Makes the offered kernel take subnormal operands and sums for zero. It multiplies its first input by its
// packed inputs, or without those by its second. Where one side has a subnormal and the other a number above
// 2^32, it stays exact. So no term that is dropped exceeds 2^-94 in float32, and infinities stay infinite.
void flush_subnormals(const Node& node, Offer& offer);

}  // namespace graphmill::vector
