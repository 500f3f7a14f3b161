// Convolutions that feed one another, as one step, so that the images between them need never be whole.
#pragma once

#include "ops/nn/convolution.h"

namespace graphmill {

constexpr int max_chained_layers = 8;
constexpr int chain_residual_input = 1;

constexpr int chain_weights_input(size_t layer) {
  return 2 + 2 * static_cast<int>(layer);
}

constexpr int chain_bias_input(size_t layer) {
  return chain_weights_input(layer) + 1;
}

struct ConvChainAttributes {
  // The fields of each have its index after their names.
  std::vector<FusedConvAttributes> layers;
  void visit(AttributeVisitor& visitor);
};

// The shape of each layer's output, in a step of ConvChain.
std::vector<Shape> chained_shapes(const KernelContext& context);

namespace ops {
extern const Op conv_chain;
}  // namespace ops

}  // namespace graphmill
