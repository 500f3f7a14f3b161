#include "ops/elementwise/activation.h"

#include <cmath>
#include <numbers>

#include "ops/common/type_rules.h"
#include "ops/elementwise/elementwise.h"

namespace graphmill {
namespace {

// Comparisons with NaN are false, so it passes through.
double clip(double x, double low, double high) {
  const double raised = x < low ? low : x;
  return raised > high ? high : raised;
}

double sigmoid(double x) {
  return 1 / (1 + std::exp(-x));
}

void infer_activate(TypeContext& context) {
  require_float(context.input(0), "the input");
  context.add_output(context.input(0));
}

void run_activate(KernelContext& context) {
  const auto& activation = context.attributes<Activation>();
  map_elements<double>(context, [&](double x) { return activate(x, activation); });
}

}  // namespace

double activate(double x, const Activation& activation) {
  const double alpha = activation.alpha;
  const double beta = activation.beta;
  switch (activation.kind) {
    case ActivationKind::none:
      break;
    case ActivationKind::clip:
      return clip(x, alpha, beta);
    case ActivationKind::leaky_relu:
      return x < 0 ? alpha * x : x;
    case ActivationKind::sigmoid:
      return sigmoid(x);
    case ActivationKind::tanh:
      return std::tanh(x);
    case ActivationKind::silu:
      return x * sigmoid(x);
    case ActivationKind::hard_sigmoid:
      return clip((alpha * x) + beta, 0, 1);
    case ActivationKind::hard_swish:
      return x * clip((alpha * x) + beta, 0, 1);
    case ActivationKind::gelu:
      return 0.5 * x * std::erfc(-x / std::numbers::sqrt2);
    case ActivationKind::gelu_tanh:
      // (1 + tanh(y)) / 2 is sigmoid(2y), which does not cancel in the negative tail.
      return x * sigmoid(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + (0.044715 * x * x * x)));
  }
  return x;
}

constinit const Op ops::activate = {.name = "Activate",
                                    .default_attributes = defaults_of<Activation>,
                                    .infer = infer_activate,
                                    .kernel = run_activate,
                                    .in_place_inputs = input_bit(0),
                                    .is_elementwise = true};

void register_activation_ops(OpList& list) {
  list.push_back(&ops::activate);
}

}  // namespace graphmill
