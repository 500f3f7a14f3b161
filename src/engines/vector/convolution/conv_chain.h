// The kernel of ConvChain.
#pragma once

#include "engines/engine.h"

namespace graphmill::vector {

// "convolution": a chain of channels-last convolutions over two axes, with constant weights.
void offer_conv_chain(const Node& node, std::vector<Offer>& offers);

}  // namespace graphmill::vector
