// Elementwise ops that broadcast their inputs as NumPy does. Both operands have one element type.
#pragma once

#include "ir/op.h"

namespace graphmill {

namespace ops {
#define GRAPHMILL_FUNCTION(Name, name, ...) extern const Op name;
#include "ops/elementwise/binary.def"
#undef GRAPHMILL_FUNCTION
}  // namespace ops

}  // namespace graphmill
