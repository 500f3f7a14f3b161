// Activations and Clip.
#include "ops/elementwise/activation.h"

#include "import/onnx/converters.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/shape/movement.h"

namespace graphmill::onnx {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

Value* activate(NodeContext& node, Activation activation) {
  return node.add(ops::activate, {node.input(0)}, activation);
}

template <ActivationKind kind>
Value* plain_activation(NodeContext& node) {
  return activate(node, {kind});
}

Value* relu(NodeContext& node) {
  Value* x = node.input(0);
  if (!is_float(element_of(x))) return node.add(ops::max, {x, scalar(node, 0, x)});
  return activate(node, {ActivationKind::clip, 0, infinity});
}

// Set where the bound is a constant that a float holds exactly.
std::optional<float> float_bound(const Value* bound) {
  const Tensor* tensor = bound->constant();
  if (tensor == nullptr || tensor->size() != 1) return std::nullopt;
  const auto rounded = static_cast<float>(tensor->double_at(0));
  return rounded == tensor->double_at(0) ? std::optional(rounded) : std::nullopt;
}

double largest_finite(ElementType type) {
  switch (type) {
    case ElementType::float16:
      return 0x1.FFCp15;
    case ElementType::bfloat16:
      return 0x1.FEp127;
    case ElementType::float32:
      return std::numeric_limits<float>::max();
    default:
      return std::numeric_limits<double>::max();
  }
}

// An absent bound is the type's largest finite value, so no infinity passes.
Value* clip(NodeContext& node) {
  if (node.opset() < 11) {
    constexpr float largest = std::numeric_limits<float>::max();
    return activate(node, {ActivationKind::clip, node.real("min", -largest), node.real("max", largest)});
  }
  Value* x = node.input(0);
  Value* lower = node.optional_input(1);
  Value* upper = node.optional_input(2);
  if (is_float(element_of(x))) {
    if (lower == nullptr) lower = scalar(node, -largest_finite(element_of(x)), x);
    if (upper == nullptr) upper = scalar(node, largest_finite(element_of(x)), x);
    const std::optional<float> lowest = float_bound(lower);
    const std::optional<float> highest = float_bound(upper);
    if (lowest && highest) return activate(node, {ActivationKind::clip, *lowest, *highest});
  }
  if (lower != nullptr) x = node.add(ops::max, {x, lower});
  return upper != nullptr ? node.add(ops::min, {x, upper}) : x;
}

Value* leaky_relu(NodeContext& node) {
  return activate(node, {ActivationKind::leaky_relu, node.real("alpha", 0.01F)});
}

Value* prelu(NodeContext& node) {
  Value* x = node.input(0);
  Value* slope = node.input(1);
  // Before opset 7, a vector had one slope for each channel.
  if (node.opset() < 7 && slope->type().has_rank(1) && rank_of(x) > 2) slope = align_at(node, slope, 1, x);
  return node.add(ops::prelu, {x, slope});
}

Value* hard_sigmoid(NodeContext& node) {
  return activate(node, {ActivationKind::hard_sigmoid, node.real("alpha", 0.2F), node.real("beta", 0.5F)});
}

Value* hard_swish(NodeContext& node) {
  return activate(node, {ActivationKind::hard_swish, 1.0F / 6, 0.5F});
}

Value* gelu(NodeContext& node) {
  return activate(node, {node.choice<ActivationKind>("approximate", {{"none", ActivationKind::gelu},
                                                                     {"tanh", ActivationKind::gelu_tanh}})});
}

Value* swish(NodeContext& node) {
  Value* x = node.input(0);
  const float alpha = node.real("alpha", 1);
  if (alpha == 1) return activate(node, {ActivationKind::silu});
  Value* scaled = node.add(ops::mul, {x, scalar(node, alpha, x)});
  return node.add(ops::mul, {x, node.add(ops::activate, {scaled}, Activation{ActivationKind::sigmoid})});
}

// x < 0 ? alpha * (exp(exponent) - 1) : x
Value* exponential_linear(NodeContext& node, Value* exponent, float alpha) {
  Value* x = node.input(0);
  Value* curve = node.add(ops::mul, {node.add(ops::expm1, {exponent}), scalar(node, alpha, x)});
  return node.add(ops::where, {node.add(ops::less, {x, scalar(node, 0, x)}), curve, x});
}

Value* elu(NodeContext& node) {
  return exponential_linear(node, node.input(0), node.real("alpha", 1));
}

Value* celu(NodeContext& node) {
  Value* x = node.input(0);
  const float alpha = node.real("alpha", 1);
  return exponential_linear(node, node.add(ops::div, {x, scalar(node, alpha, x)}), alpha);
}

Value* selu(NodeContext& node) {
  Value* x = node.input(0);
  const bool is_early = node.opset() < 6;
  const float alpha = node.real("alpha", is_early ? 1.6732F : 1.67326319F);
  const float gamma = node.real("gamma", is_early ? 1.0507F : 1.05070102F);
  return node.add(ops::mul, {exponential_linear(node, x, alpha), scalar(node, gamma, x)});
}

Value* softsign(NodeContext& node) {
  Value* x = node.input(0);
  return node.add(ops::div, {x, node.add(ops::add, {node.add(ops::abs, {x}), scalar(node, 1, x)})});
}

Value* thresholded_relu(NodeContext& node) {
  Value* x = node.input(0);
  Value* is_above = node.add(ops::less, {scalar(node, node.real("alpha", 1), x), x});
  return node.add(ops::where, {is_above, x, scalar(node, 0, x)});
}

Value* shrink(NodeContext& node) {
  Value* x = widen(node, node.input(0));
  const float threshold = node.real("lambd", 0.5F);
  Value* bias = scalar(node, node.real("bias", 0), x);
  Value* is_above = node.add(ops::less, {scalar(node, threshold, x), x});
  Value* is_below = node.add(ops::less, {x, scalar(node, -threshold, x)});
  Value* unless_below = node.add(ops::where, {is_above, node.add(ops::sub, {x, bias}), scalar(node, 0, x)});
  Value* result = node.add(ops::where, {is_below, node.add(ops::add, {x, bias}), unless_below});
  return cast(node, result, element_of(node.input(0)));
}

}  // namespace

ConverterTable activation_converters() {
  return {
      {"Celu", celu},
      {"Clip", clip},
      {"Elu", elu},
      {"Gelu", gelu},
      {"HardSigmoid", hard_sigmoid},
      {"HardSwish", hard_swish},
      {"LeakyRelu", leaky_relu},
      {"Mish", plain_activation<ActivationKind::mish>},
      {"PRelu", prelu},
      {"Relu", relu},
      {"Selu", selu},
      {"Shrink", shrink},
      {"Sigmoid", plain_activation<ActivationKind::sigmoid>},
      {"Softplus", direct<ops::softplus>},
      {"Softsign", softsign},
      {"Swish", swish},
      {"Tanh", plain_activation<ActivationKind::tanh>},
      {"ThresholdedRelu", thresholded_relu},
  };
}

}  // namespace graphmill::onnx
