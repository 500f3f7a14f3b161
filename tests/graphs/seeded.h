// The tensors that text tests leave to chance.
#pragma once

#include "base/tensor.h"

namespace graphmill {

// Floats lie in [-1, 1). The rest are 0 or 1, which suits indices and masks.
Tensor seeded_tensor(ElementType type, const Shape& shape, size_t seed);
// Fills in each `{random}`.
std::string with_seeded_tensors(std::string text);

}  // namespace graphmill
