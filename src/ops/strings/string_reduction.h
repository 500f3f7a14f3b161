// Joins strings along an axis.
#pragma once

#include "ir/op.h"

namespace graphmill {

namespace ops {
// (x, separator), AxisAttributes. The axis stays, with size 1.
extern const Op string_reduce;
}  // namespace ops

void register_string_reduction_ops(OpList& list);

}  // namespace graphmill
