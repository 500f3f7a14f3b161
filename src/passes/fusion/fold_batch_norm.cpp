// (x * weights + bias) * scale + shift is x * (weights * scale) + (bias * scale + shift).
#include <algorithm>
#include <cmath>

#include "ops/common/type_rules.h"
#include "ops/elementwise/binary.h"
#include "ops/nn/epilogue.h"
#include "ops/nn/normalisation.h"
#include "ops/nn/weighted_sum.h"
#include "passes/common/channel_constants.h"
#include "passes/common/matching.h"
#include "passes/observer.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

// Weights that several nodes share are copied for each, but only up to this many elements in all.
constexpr int64_t max_copied_elements = int64_t{1} << 23;

// A convolution or matrix product with constant weights and bias.
struct Layer : WeightedSum {
  const Node* node;
  // Empty where there is none.
  std::vector<double> bias;
};

struct Affine {
  std::vector<double> scale;
  std::vector<double> shift;
};

std::vector<double> doubles_of(const Tensor& tensor) {
  std::vector<double> values(tensor.size());
  convert_elements(tensor.type, tensor.data, ElementType::float64, values.data(), tensor.size());
  return values;
}

std::optional<Layer> match_weighted_sum(const Value& value) {
  const Node& node = value.producer();
  if (node.op().weighted_sum == nullptr) return std::nullopt;
  const Tensor* weights = node.input(1).constant();
  if (value.sole_consumer() == nullptr || weights == nullptr || weights->size() == 0) return std::nullopt;
  const std::optional<WeightedSum> sum = node.op().weighted_sum(node);
  if (!sum) return std::nullopt;
  Layer layer = {*sum, &node};
  if (!layer.takes_bias || !node.has_input(bias_input)) return layer;
  if (node.input(bias_input).constant() == nullptr) return std::nullopt;
  layer.bias = doubles_of(*node.input(bias_input).constant());
  return layer;
}

// A matrix product has its bias in an Add.
std::optional<Layer> match_layer(const Value& value) {
  const Node* add = inner_producer_if(value, ops::add);
  if (add == nullptr) return match_weighted_sum(value);
  for (const int index : {0, 1}) {
    std::optional<Layer> layer = match_weighted_sum(add->input(index));
    if (!layer || layer->takes_bias) continue;
    auto bias = channel_constants(add->input(1 - index), add->input(index).type(), layer->channel_axis);
    if (!bias) continue;
    layer->bias = std::move(*bias);
    return layer;
  }
  return std::nullopt;
}

std::optional<Affine> match_batch_norm(const Node& node, int channel_axis) {
  const auto& attributes = node.attributes<NormAttributes>();
  const int rank = node.input(0).type().rank();
  if (normalise_axis(attributes.axis, rank) != normalise_axis(channel_axis, rank)) return std::nullopt;
  for (int index = 1; index < node.input_count(); ++index) {
    if (node.input(index).constant() == nullptr) return std::nullopt;
  }
  Affine affine = {doubles_of(*node.input(1).constant()), doubles_of(*node.input(2).constant())};
  for (size_t channel = 0; channel < affine.scale.size(); ++channel) {
    affine.scale[channel] /= std::sqrt(node.input(4).constant()->double_at(channel) + attributes.epsilon);
    affine.shift[channel] -= node.input(3).constant()->double_at(channel) * affine.scale[channel];
  }
  return affine;
}

// What the node does to its input `index`.
std::optional<Affine> match_affine(const Node& node, int index, int channel_axis) {
  if (node.is(ops::batch_norm)) return match_batch_norm(node, channel_axis);
  const auto constants = channel_constants(node.input(1 - index), node.input(index).type(), channel_axis);
  if (!constants) return std::nullopt;
  Affine affine = {std::vector(constants->size(), 1.0), std::vector(constants->size(), 0.0)};
  for (size_t channel = 0; channel < constants->size(); ++channel) {
    const double constant = (*constants)[channel];
    if (node.is(ops::mul) || node.is(ops::div)) {
      affine.scale[channel] = node.is(ops::mul) ? constant : 1 / constant;
    } else if (node.is(ops::sub) && index == 1) {
      affine.scale[channel] = -1;
      affine.shift[channel] = constant;
    } else {
      affine.shift[channel] = node.is(ops::add) ? constant : -constant;
    }
  }
  return affine;
}

// Unset if a value is not finite in that type.
std::optional<Tensor> finite_tensor(ElementType type, const Shape& shape, const std::vector<double>& values) {
  const double largest =
      type == ElementType::float32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  if (!std::ranges::all_of(values, [&](double value) { return std::abs(value) <= largest; }))
    return std::nullopt;
  return Tensor::from_doubles(type, shape, values);
}

std::optional<Tensor> scaled_weights(const Layer& layer, const std::vector<double>& scale) {
  const Tensor& weights = *layer.node->input(1).constant();
  const int64_t users = std::ssize(layer.node->input(1).uses());
  if (users > 1 && weights.size() > max_copied_elements / users) return std::nullopt;
  std::vector<double> values = doubles_of(weights);
  const int64_t group_channels = std::ssize(scale) / layer.groups;
  const int64_t group_size = weights.size() / layer.groups;
  for (int64_t at = 0; at < std::ssize(values);) {
    const int64_t first = at / group_size * group_channels;
    for (int64_t channel = first; channel < first + group_channels; ++channel) {
      for (const int64_t end = at + layer.run; at < end; ++at) values[at] *= scale[channel];
    }
  }
  return finite_tensor(weights.type, weights.shape, values);
}

bool fold(Node& node, const Layer& layer, Affine affine, Rewriter& rewriter) {
  const Node& sum = *layer.node;
  const bool bias_is_separate = !layer.takes_bias;
  const bool scales = std::ranges::any_of(affine.scale, [](double scale) { return scale != 1; });
  // A lone shift after a matrix product is its bias already.
  if (bias_is_separate && layer.bias.empty() && node.is(ops::add)) return false;
  for (size_t channel = 0; channel < layer.bias.size(); ++channel)
    affine.shift[channel] += layer.bias[channel] * affine.scale[channel];
  const auto bias = finite_tensor(node.output().type().element, {std::ssize(affine.shift)}, affine.shift);
  const auto weights = bias && scales ? scaled_weights(layer, affine.scale) : std::nullopt;
  if (!bias || (scales && !weights))
    return decline(node, "the new weights would not be finite, or would be a large copy of shared ones");

  const bool shifts = std::ranges::any_of(affine.shift, [](double shift) { return shift != 0; });
  std::vector<Value*> inputs = {&sum.input(0), scales ? &rewriter.constant(*weights) : &sum.input(1)};
  if (shifts && !bias_is_separate) inputs.push_back(&rewriter.constant(*bias));
  Value* result = &rewriter.add(sum.op(), std::move(inputs), sum.fields());
  if (shifts && bias_is_separate) result = &rewriter.add(ops::add, {result, &rewriter.constant(*bias)});
  rewriter.replace(node, *result);
  return true;
}

bool fold_into_weights(Node& node, Rewriter& rewriter) {
  const bool either_side = node.is(ops::add) || node.is(ops::sub) || node.is(ops::mul);
  if (!either_side && !node.is(ops::div) && !node.is(ops::batch_norm)) return false;
  // Narrower floats would round or overflow in the new weights.
  const TensorType& type = node.output().type();
  if (!type.shape || (type.element != ElementType::float32 && type.element != ElementType::float64))
    return node.is(ops::batch_norm) && decline(node, "it is not float32 or float64 of a known rank");
  for (int index = 0; index < (either_side ? 2 : 1); ++index) {
    const std::optional<Layer> layer = match_layer(node.input(index));
    std::optional<Affine> affine = layer ? match_affine(node, index, layer->channel_axis) : std::nullopt;
    if (affine) return fold(node, *layer, std::move(*affine), rewriter);
    if (!node.is(ops::batch_norm)) continue;
    decline(node, layer ? "its statistics are not constants, or not along the product's channels"
                        : "it is not the only reader of a convolution or product with constant weights");
  }
  return false;
}

}  // namespace

const Pass passes::fold_batch_norm = {.name = "fold-batch-norm", .rewrite = fold_into_weights};

}  // namespace graphmill
