// The definitions as the plain kernels use them. Their fast formulas are never instantiated here.
#pragma once

#include "ops/elementwise/definition.h"

namespace graphmill::plain {
#define GRAPHMILL_FAST_INLINE
#include "ops/elementwise/definitions-inl.h"
}  // namespace graphmill::plain
