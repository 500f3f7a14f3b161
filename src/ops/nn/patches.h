// Ops that move elements between an image and the windows of a pooling over it.
#pragma once

#include "ops/nn/pooling.h"

namespace graphmill {

namespace ops {
extern const Op patches;
extern const Op max_pool_indices;
extern const Op max_pool_gradient;
extern const Op average_pool_gradient;
}  // namespace ops

void register_patch_ops(OpList& list);

}  // namespace graphmill
