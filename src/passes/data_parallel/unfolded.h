// Where the batch's size is a constant in the graph, folding would merge it with other numbers before the
// data-parallel pass could tell it from them. These marks stand in its way until then, and that pass drops
// them.
#pragma once

#include "passes/pass.h"

namespace graphmill {

namespace ops {
extern const Op unfolded;
extern const Op unfolded_size;
extern const Op unfolded_shape;
}  // namespace ops

namespace passes {
// Marks constant divisors and factors, constants that are spread along new axes, and sizes that become
// floats.
extern const Pass keep_unfolded;
}  // namespace passes

}  // namespace graphmill
