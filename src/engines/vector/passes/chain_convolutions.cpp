// A chain runs row by row. That pays where an image between two layers would overflow the second-level cache,
// while the weights of all the layers fit in it, as in the early blocks of networks for phones.
#include "engines/target.h"
#include "engines/vector/passes/passes.h"
#include "ops/nn/conv_chain.h"
#include "ops/nn/epilogue.h"
#include "passes/observer.h"

namespace graphmill {
namespace {

// A shorter row does not repay reading the weights.
constexpr int64_t min_width = 18;

int64_t cached_floats(const CacheSizes& caches) {
  return caches.second_level_budget() / int64_t{sizeof(float)};
}

FusedConvAttributes layer_of(const Node& node) {
  if (node.is(ops::conv)) return {node.attributes<ConvAttributes>()};
  return node.attributes<FusedConvAttributes>();
}

int64_t weight_count(const Node& layer) {
  return layer.input(1).constant()->size();
}

// A node that another method would take keeps its place.
bool can_be_layer(const Node& node, const Target& target) {
  if ((!node.is(ops::conv) && !node.is(ops::fused_conv)) || node.has_control_edges()) return false;
  const Tensor* weights = node.input(1).constant();
  if (weights == nullptr || weights->rank() != 4 || !node.output().type().has_rank(4)) return false;
  return target.choose(node).offer.can_be_chained;
}

// Sizes that are still open are taken to be large, but for the batch. The kernel looks at the real ones.
bool is_large(const TensorType& image, const CacheSizes& caches) {
  if (!image.dim(1).is_constant() || !image.dim(2).is_constant()) return true;
  double floats = 1;
  for (const Dim& size : *image.shape) floats *= size.is_constant() ? static_cast<double>(size.value()) : 1;
  const int64_t min_image = cached_floats(caches) * 3 / 4;
  return floats >= static_cast<double>(min_image) && image.dim(2).value() >= min_width;
}

Node* next_layer(const Node& layer, const Target& target) {
  const Value& image = layer.output();
  if (layer.has_input(residual_input) || layer.is_target || !is_large(image.type(), target.caches))
    return nullptr;
  Node* next = image.sole_consumer();
  if (next == nullptr) {
    decline(layer, "its image is needed in several places");
    return nullptr;
  }
  if (image.uses().front().index != 0) return nullptr;
  return next->stream_label == layer.stream_label && can_be_layer(*next, target) ? next : nullptr;
}

std::vector<Node*> chain_from(Node& first, const Target& target) {
  const int64_t max_weights = cached_floats(target.caches) * 3 / 8;
  std::vector<Node*> chain{&first};
  int64_t weights = weight_count(first);
  while (chain.size() < max_chained_layers) {
    Node* next = next_layer(*chain.back(), target);
    if (next == nullptr) break;
    weights += weight_count(*next);
    if (weights > max_weights) {
      decline(*next, "the weights of the chain would not stay in cache");
      break;
    }
    chain.push_back(next);
  }
  return chain;
}

void join(const std::vector<Node*>& chain, Rewriter& rewriter) {
  const auto optional = [](Node& node, int index) {
    return node.has_input(index) ? &node.input(index) : nullptr;
  };
  ConvChainAttributes attributes;
  std::vector<Value*> inputs{&chain.front()->input(0), optional(*chain.back(), residual_input)};
  for (Node* layer : chain) {
    attributes.layers.push_back(layer_of(*layer));
    inputs.push_back(&layer->input(1));
    inputs.push_back(optional(*layer, bias_input));
  }
  rewriter.replace(*chain.back(), rewriter.add(ops::conv_chain, std::move(inputs), std::move(attributes)));
  rewriter.finish_rewrite();
}

int chain_all(Rewriter& rewriter, const Target& target) {
  int chains = 0;
  for (Node* node : rewriter.own_nodes()) {
    if (node->is_erased() || !can_be_layer(*node, target)) continue;
    const std::vector<Node*> chain = chain_from(*node, target);
    if (chain.size() < 2) continue;
    join(chain, rewriter);
    ++chains;
  }
  return chains;
}

}  // namespace

const Pass passes::chain_convolutions = {.name = "chain-convolutions", .run_for_target = chain_all};

}  // namespace graphmill
