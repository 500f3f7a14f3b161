// Arithmetic on a Transpose's permutation, in which output axis i is input axis permutation[i].
#pragma once

#include "ir/dim.h"

namespace graphmill {

// 0, 1, ... count - 1.
Shape identity_permutation(int64_t count);
// Whether transposing a tensor of this shape provably leaves its bytes as they are.
bool moves_only_unit_axes(const Shape& permutation, const Dims& shape);

}  // namespace graphmill
