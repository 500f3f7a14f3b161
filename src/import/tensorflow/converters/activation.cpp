// Activations and losses, with their gradients.
#include "import/tensorflow/node_context.h"
#include "ops/elementwise/unary.h"
#include "ops/indexing/indexing.h"
#include "ops/nn/gradients.h"
#include "ops/nn/normalisation.h"
#include "ops/shape/movement.h"
#include "ops/shape/shape.h"

namespace graphmill::tensorflow {
namespace {

constexpr double selu_scale = 1.0507009873554804934;
constexpr double selu_alpha = 1.6732632423543772848;

Outputs relu6(NodeContext& node) {
  const Term x = node.input(0);
  if (is_float(x.element())) return {x.activate({ActivationKind::clip, 0, 6})};
  return {min(max(x, 0), 6)};
}

float leak_of(const NodeContext& node) {
  return node.real("alpha", 0.2F);
}

Outputs leaky_relu(NodeContext& node) {
  return {node.input(0).activate({ActivationKind::leaky_relu, leak_of(node)})};
}

Outputs elu(NodeContext& node) {
  const Term x = node.input(0);
  return {where(x < 0, expm1(x), x)};
}

Outputs selu(NodeContext& node) {
  const Term x = node.input(0);
  return {where(x < 0, expm1(x) * selu_alpha, x) * selu_scale};
}

// A gradient op takes the incoming gradient, and the activation's input `x` or its output `y`.
template <Term (*rule)(const NodeContext& node, Term gradient, Term value)>
Outputs backwards(NodeContext& node) {
  return {rule(node, node.input(0), node.input(1))};
}

Term relu_rule(const NodeContext& /*node*/, Term gradient, Term x) {
  if (is_float(x.element())) return gradient.apply(ops::relu_gradient, {x});
  return gradient * (x > 0).cast(x.element());
}

Term relu6_rule(const NodeContext& node, Term gradient, Term x) {
  const Term below = relu_rule(node, gradient, x);
  return is_float(x.element()) ? relu_rule(node, below, 6 - x) : below * (x < 6).cast(x.element());
}

Term leaky_relu_rule(const NodeContext& node, Term gradient, Term x) {
  return gradient.apply(ops::relu_gradient, {x}, ReluGradientAttributes{leak_of(node)});
}

Term elu_rule(const NodeContext& /*node*/, Term gradient, Term y) {
  return where(y < 0, gradient * (y + 1), gradient);
}

Term selu_rule(const NodeContext& /*node*/, Term gradient, Term y) {
  return gradient * where(y >= 0, selu_scale, y + (selu_scale * selu_alpha));
}

Term softplus_rule(const NodeContext& /*node*/, Term gradient, Term x) {
  return gradient * sigmoid(x);
}

Term softsign_rule(const NodeContext& /*node*/, Term gradient, Term x) {
  const Term divisor = abs(x) + 1;
  return gradient / (divisor * divisor);
}

template <bool logarithm>
Outputs softmax(NodeContext& node) {
  return {node.add(ops::softmax, {node.input(0)}, SoftmaxAttributes{.logarithm = logarithm})};
}

Outputs l2_loss(NodeContext& node) {
  const Term x = node.input(0);
  return {(x * x).reduce(Reduction::sum, {}) * 0.5};
}

Outputs cross_entropy(NodeContext& node) {
  const Term labels = node.input(1);
  const Term logits = node.input(0).expand(labels.shape());
  const Term logarithms = logits.apply(ops::softmax, {}, SoftmaxAttributes{.logarithm = true});
  return {(labels * -logarithms).reduce(Reduction::sum, {1}), logits.apply(ops::softmax) - labels};
}

Outputs sparse_cross_entropy(NodeContext& node) {
  const Term logits = node.input(0);
  const Term given = node.input(1).cast(ElementType::int64);
  const Term classes = logits.size(1);
  // A negative label would count from the end, so it becomes one that is refused as too large.
  const Term labels = where(given < 0, classes, given);
  const Term logarithms = logits.apply(ops::softmax, {}, SoftmaxAttributes{.logarithm = true});
  const Term picked = logarithms.apply(ops::gather_elements, {labels.unsqueeze({1})}, AxisAttributes{1});
  const Term off_and_on = node.constant(Tensor::from_doubles(logits.element(), {2}, {0, 1}));
  // OneHot takes any label, and a training step may not need the loss. Looking the labels up refuses a wrong
  // one.
  const Term all_classes = labels.scalar(0).apply(ops::range, {classes, labels.scalar(1)});
  const Term known_labels = all_classes.gather(labels);
  const Term targets = known_labels.apply(ops::one_hot, {classes, off_and_on}, AxisAttributes{1});
  return {-picked.reshape({logits.size(0)}), logits.apply(ops::softmax) - targets};
}

}  // namespace

void add_activation_converters(ConverterTable& table) {
  table.insert({
      {"Elu", {elu}},
      {"EluGrad", {backwards<elu_rule>}},
      {"L2Loss", {l2_loss}},
      {"LeakyRelu", {leaky_relu}},
      {"LeakyReluGrad", {backwards<leaky_relu_rule>}},
      {"LogSoftmax", {softmax<true>}},
      {"Relu", {of_input<relu>}},
      {"Relu6", {relu6}},
      {"Relu6Grad", {backwards<relu6_rule>}},
      {"ReluGrad", {backwards<relu_rule>}},
      {"Selu", {selu}},
      {"SeluGrad", {backwards<selu_rule>}},
      {"Softmax", {softmax<false>}},
      {"SoftmaxCrossEntropyWithLogits", {cross_entropy, "loss backprop"}},
      {"Softplus", {direct<ops::softplus>}},
      {"SoftplusGrad", {backwards<softplus_rule>}},
      {"Softsign", {of_input<softsign>}},
      {"SoftsignGrad", {backwards<softsign_rule>}},
      {"SparseSoftmaxCrossEntropyWithLogits", {sparse_cross_entropy, "loss backprop"}},
  });
}

}  // namespace graphmill::tensorflow
