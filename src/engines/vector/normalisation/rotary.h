// Rotary in float32. It works row by row as the norms do, and is in their family.
#pragma once

#include "engines/engine.h"

namespace graphmill::vector {

void offer_rotary(const Node& node, std::vector<Offer>& offers);

}  // namespace graphmill::vector
