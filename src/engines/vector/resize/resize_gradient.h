#pragma once

#include "engines/engine.h"

namespace graphmill::vector {

// For a ResizeGradient.
void offer_resize_gradient(const Node& node, std::vector<Offer>& offers);

}  // namespace graphmill::vector
