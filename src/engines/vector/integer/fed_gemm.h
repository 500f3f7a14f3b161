// IntegerMatMul, whose operands both come at run time.
#pragma once

#include "engines/engine.h"

namespace graphmill::vector {

void offer_fed_integer_gemm(const Node& node, std::vector<Offer>& offers);

}  // namespace graphmill::vector
