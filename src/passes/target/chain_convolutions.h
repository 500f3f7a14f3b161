// The pass that joins convolutions whose images are too large for the cache.
#pragma once

#include "passes/pass.h"

namespace graphmill::passes {

// A graph pass: makes a ConvChain of convolutions that each feed only the next.
extern const Pass chain_convolutions;

}  // namespace graphmill::passes
