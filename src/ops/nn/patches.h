// Ops that move elements between an image and the windows of a pooling over it.
#pragma once

#include "ops/nn/pooling.h"

namespace graphmill {

namespace ops {
// (x), PoolAttributes: each window's elements as channels, tap by tap. Padding gives zeros.
extern const Op patches;
// (x), PoolAttributes: the int64 row-major position in x of each window's first maximum, or -1 if it has
// none.
extern const Op max_pool_indices;
// (x, gradient of the pooling's output), PoolAttributes: the gradient of x. The first maximum gets it all.
extern const Op max_pool_gradient;
// The same for an average, which needs only the shape of x. Padding never counts.
extern const Op average_pool_gradient;
}  // namespace ops

void register_patch_ops(OpList& list);

}  // namespace graphmill
