// MatMul in float64 and in integers of 32 and 64 bits.
#pragma once

#include "engines/engine.h"

namespace graphmill::vector {

void offer_wide_gemm(const Node& node, std::vector<Offer>& offers);

}  // namespace graphmill::vector
