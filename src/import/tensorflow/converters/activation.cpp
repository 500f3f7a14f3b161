// Activations and losses, with their gradients.
#include "import/tensorflow/term.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/indexing/indexing.h"
#include "ops/nn/gradients.h"
#include "ops/nn/normalisation.h"
#include "ops/shape/movement.h"
#include "ops/shape/shape.h"

namespace graphmill::tensorflow {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr double selu_scale = 1.0507009873554804934;
constexpr double selu_alpha = 1.6732632423543772848;

Outputs relu(NodeContext& node) {
  const Term x = Term::input(node, 0);
  if (is_float(x.element())) return {x.activate({ActivationKind::clip, 0, infinity})};
  return {x.apply(ops::max, {x.scalar(0)})};
}

Outputs relu6(NodeContext& node) {
  const Term x = Term::input(node, 0);
  if (is_float(x.element())) return {x.activate({ActivationKind::clip, 0, 6})};
  return {x.apply(ops::max, {x.scalar(0)}).apply(ops::min, {x.scalar(6)})};
}

float leak_of(const NodeContext& node) {
  return node.real("alpha", 0.2F);
}

Outputs leaky_relu(NodeContext& node) {
  return {Term::input(node, 0).activate({ActivationKind::leaky_relu, leak_of(node)})};
}

Outputs elu(NodeContext& node) {
  const Term x = Term::input(node, 0);
  return {(x < x.scalar(0)).choose(x.apply(ops::expm1), x)};
}

Outputs selu(NodeContext& node) {
  const Term x = Term::input(node, 0);
  return {(x < x.scalar(0)).choose(x.apply(ops::expm1) * selu_alpha, x) * selu_scale};
}

Outputs softsign(NodeContext& node) {
  const Term x = Term::input(node, 0);
  return {x / (x.apply(ops::abs) + 1.0)};
}

// A gradient op takes the incoming gradient, and the activation's input `x` or its output `y`.
template <Term (*rule)(const NodeContext& node, const Term& gradient, const Term& value)>
Outputs backwards(NodeContext& node) {
  return {rule(node, Term::input(node, 0), Term::input(node, 1))};
}

Term relu_rule(const NodeContext& /*node*/, const Term& gradient, const Term& x) {
  if (is_float(x.element())) return gradient.apply(ops::relu_gradient, {x});
  return gradient * (x.scalar(0) < x).cast(x.element());
}

Term relu6_rule(const NodeContext& node, const Term& gradient, const Term& x) {
  const Term below = relu_rule(node, gradient, x);
  return is_float(x.element()) ? relu_rule(node, below, 6.0 - x)
                               : below * (x < x.scalar(6)).cast(x.element());
}

Term leaky_relu_rule(const NodeContext& node, const Term& gradient, const Term& x) {
  return gradient.apply(ops::relu_gradient, {x}, ReluGradientAttributes{leak_of(node)});
}

Term elu_rule(const NodeContext& /*node*/, const Term& gradient, const Term& y) {
  return (y < y.scalar(0)).choose(gradient * (y + 1.0), gradient);
}

Term selu_rule(const NodeContext& /*node*/, const Term& gradient, const Term& y) {
  return gradient * y.scalar(0)
                        .apply(ops::less_or_equal, {y})
                        .choose(y.scalar(selu_scale), y + (selu_scale * selu_alpha));
}

Term softplus_rule(const NodeContext& /*node*/, const Term& gradient, const Term& x) {
  return gradient * x.activate({ActivationKind::sigmoid});
}

Term softsign_rule(const NodeContext& /*node*/, const Term& gradient, const Term& x) {
  const Term divisor = x.apply(ops::abs) + 1.0;
  return gradient / (divisor * divisor);
}

template <bool logarithm>
Outputs softmax(NodeContext& node) {
  return {node.add(ops::softmax, {node.input(0)}, SoftmaxAttributes{.logarithm = logarithm})};
}

Outputs l2_loss(NodeContext& node) {
  const Term x = Term::input(node, 0);
  return {(x * x).reduce(Reduction::sum, {}) * 0.5};
}

Outputs cross_entropy(NodeContext& node) {
  const Term labels = Term::input(node, 1);
  const Term logits = Term::input(node, 0).apply(ops::expand, {labels.shape()});
  const Term logarithms = logits.apply(ops::softmax, {}, SoftmaxAttributes{.logarithm = true});
  return {(labels * logarithms.apply(ops::neg)).reduce(Reduction::sum, {1}),
          logits.apply(ops::softmax) - labels};
}

Outputs sparse_cross_entropy(NodeContext& node) {
  const Term logits = Term::input(node, 0);
  const Term given = Term::input(node, 1).cast(ElementType::int64);
  const Term classes = logits.sizes({1});
  // A negative label would count from the end, so it becomes one that is refused as too large.
  const Term labels = (given < given.scalar(0)).choose(classes, given);
  const Term logarithms = logits.apply(ops::softmax, {}, SoftmaxAttributes{.logarithm = true});
  const Term picked = logarithms.apply(ops::gather_elements, {labels.unsqueeze({1})}, AxisAttributes{1});
  Value* off_and_on = node.constant(Tensor::from_doubles(logits.element(), {2}, {0, 1}));
  // OneHot takes any label, and a training step may not need the loss. Looking the labels up refuses a wrong
  // one.
  const Term all_classes = labels.scalar(0).apply(ops::range, {classes, labels.scalar(1)});
  const Term known_labels = all_classes.apply(ops::gather, {labels}, AxisAttributes{});
  const Term targets = known_labels.apply(ops::one_hot, {classes, off_and_on}, AxisAttributes{1});
  return {picked.reshape({logits.sizes({0})}).apply(ops::neg), logits.apply(ops::softmax) - targets};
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
      {"Relu", {relu}},
      {"Relu6", {relu6}},
      {"Relu6Grad", {backwards<relu6_rule>}},
      {"ReluGrad", {backwards<relu_rule>}},
      {"Selu", {selu}},
      {"SeluGrad", {backwards<selu_rule>}},
      {"Softmax", {softmax<false>}},
      {"SoftmaxCrossEntropyWithLogits", {cross_entropy, "loss backprop"}},
      {"Softplus", {direct<ops::softplus>}},
      {"SoftplusGrad", {backwards<softplus_rule>}},
      {"Softsign", {softsign}},
      {"SoftsignGrad", {backwards<softsign_rule>}},
      {"SparseSoftmaxCrossEntropyWithLogits", {sparse_cross_entropy, "loss backprop"}},
  });
}

}  // namespace graphmill::tensorflow
