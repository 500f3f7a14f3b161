// Joins strings along an axis.
#pragma once

#include "ir/op.h"

namespace graphmill {

namespace ops {
extern const Op string_reduce;
}  // namespace ops

void register_string_reduction_ops(OpList& list);

}  // namespace graphmill
