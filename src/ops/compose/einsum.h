// Einsum, as transposes, sums and matrix products, taking the operands from left to right.
#pragma once

#include "ops/compose/term.h"

namespace graphmill::compose {

// As NumPy's. Only an operand with an ellipsis needs a known rank.
Term einsum(Composer& composer, std::string equation, const std::vector<Value*>& inputs);

}  // namespace graphmill::compose
