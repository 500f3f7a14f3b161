// The members of the "reduction" family that work along one axis.
#pragma once

#include "engines/engine.h"

namespace graphmill::vector {

// CumSum and CumProduct.
void offer_scan(const Node& node, std::vector<Offer>& offers);
// ArgReduce and TopK.
void offer_ranking(const Node& node, std::vector<Offer>& offers);

}  // namespace graphmill::vector
