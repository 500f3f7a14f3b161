// Determinants.
#pragma once

#include "ir/op.h"

namespace graphmill {

namespace ops {
extern const Op determinant;
}  // namespace ops

void register_determinant_ops(OpList& list);

}  // namespace graphmill
