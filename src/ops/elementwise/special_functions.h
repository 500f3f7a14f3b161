// The rarer arithmetic. Ops of two inputs broadcast them, and both have one element type.
#pragma once

#include "ir/op.h"

namespace graphmill {

namespace ops {
#define GRAPHMILL_FUNCTION(Name, name, ...) extern const Op name;
#include "ops/elementwise/special_functions.def"
#undef GRAPHMILL_FUNCTION
// (x), CastAttributes: the same bytes as another type. The last axis comes or goes where the sizes differ.
extern const Op bitcast;
// (x, axis), CumSumAttributes. Defined with CumSum.
extern const Op cum_product;
}  // namespace ops

}  // namespace graphmill
