// The pass that makes one step of a region of elementwise ops.
#pragma once

#include "passes/pass.h"

namespace graphmill::passes {

// A graph pass: turns each region of elementwise nodes of one shape, on float32 and bool, into a
// FusedElementwise.
extern const Pass fuse_elementwise;

}  // namespace graphmill::passes
