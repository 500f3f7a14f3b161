// Ops on indices and on lists of axes or sizes.
#pragma once

#include "ir/op.h"

namespace graphmill {

namespace ops {
// (integers): the same, but a negative one is an error. For indices that must not count from the end.
extern const Op non_negative;
extern const Op invert_permutation;  // (permutation)
// (first shape, second shape): for each, the int64 axes of the broadcast shape on which it has size 1. There
// are none if the shapes are equal.
extern const Op broadcast_axes;
}  // namespace ops

void register_axis_list_ops(OpList& list);

}  // namespace graphmill
