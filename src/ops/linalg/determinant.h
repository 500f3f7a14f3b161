// Determinants.
#pragma once

#include "ir/op.h"

namespace graphmill {

namespace ops {
extern const Op determinant;  // (x[..., n, n]): [...].
}  // namespace ops

void register_determinant_ops(OpList& list);

}  // namespace graphmill
