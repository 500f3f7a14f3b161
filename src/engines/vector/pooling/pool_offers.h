// The members of the "pooling" family beside the float32 kernels for channels last.
#pragma once

#include "engines/engine.h"
#include "engines/vector/pooling/pool_axis.h"

namespace graphmill::vector {

// MaxPool and AveragePool, in either layout and over any number of axes.
void offer_separable_pool(const Node& node, PoolKind kind, std::vector<Offer>& offers);
// MaxPoolIndices over up to three axes.
void offer_pool_indices(const Node& node, std::vector<Offer>& offers);

}  // namespace graphmill::vector
