// Ops on indices and on lists of axes or sizes.
#pragma once

#include "ir/op.h"

namespace graphmill {

namespace ops {
extern const Op non_negative;
extern const Op invert_permutation;
extern const Op broadcast_axes;
}  // namespace ops

void register_axis_list_ops(OpList& list);

}  // namespace graphmill
