// The elements of random tensors.
#pragma once

#include "base/tensor.h"
#include "random/dice.h"

namespace graphmill::random_graphs {

// Of one of several styles: fine fractions, a few values that tie, or one value. With `has_extremes` it may
// hold NaN, infinities, both zeros and the ends of an integer type.
Tensor random_tensor(Dice& dice, ElementType element, const Shape& shape, bool has_extremes);
// Floats from 0.25 to 1.25, times the scale.
Tensor positive_tensor(Dice& dice, ElementType element, const Shape& shape, double scale = 1);
// Both ends are included.
Tensor integer_tensor(Dice& dice, ElementType element, const Shape& shape, int64_t low, int64_t high);

}  // namespace graphmill::random_graphs
