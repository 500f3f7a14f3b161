// Finds activations that are spelt out. Exporters order and group GELU's arithmetic in many ways, so it is
// multiplied out, and the coefficients are compared.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "ops/elementwise/activation.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/special_functions.h"
#include "ops/elementwise/unary.h"
#include "passes/common/matching.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

constexpr int deepest_expression = 6;
constexpr int x_powers = 4;
constexpr int term_count = 2 * x_powers;
constexpr float infinity = std::numeric_limits<float>::infinity();

// The coefficients of 1, x, x^2 and x^3, then of the same times a gate.
using Terms = std::array<double, term_count>;
constexpr int gate_term = x_powers;

// Like terms do not join, as that would regroup a sum that may cancel.
std::optional<Terms> sum_of(Terms first, const Terms& second) {
  for (int term = 0; term < term_count; ++term) {
    if (first[term] != 0 && second[term] != 0) return std::nullopt;
    first[term] += second[term];
  }
  return first;
}

std::optional<Terms> product_of(const Terms& first, const Terms& second) {
  Terms result = {};
  for (int left = 0; left < term_count; ++left) {
    for (int right = 0; right < term_count; ++right) {
      if (first[left] == 0 || second[right] == 0) continue;
      const int term = left + right;
      if (left % x_powers + right % x_powers >= x_powers || term >= term_count || result[term] != 0) {
        return std::nullopt;
      }
      result[term] = first[left] * second[right];
    }
  }
  return result;
}

// Multiplies out arithmetic on scalars, one value x and one gate, which is an Erf, an Erfc or an activation.
// An activation reads x more than once, and that tells x from the inner values.
class Expansion {
 public:
  Value* x = nullptr;
  Node* gate = nullptr;

  std::optional<Terms> of_value(Value& value, int depth = 0) {
    if (const std::optional<double> scalar = scalar_of(value)) return of_scalar(*scalar, value);
    if (value.sole_consumer() == nullptr) {
      if (x != nullptr && x != &value) return std::nullopt;
      x = &value;
      return Terms{0, 1};
    }
    Node& node = value.producer();
    if (!node.is(ops::erf) && !node.is(ops::erfc) && !node.is(ops::activate)) return of_node(node, depth + 1);
    if (gate != nullptr) return std::nullopt;
    gate = &node;
    Terms terms = {};
    terms[gate_term] = 1;
    return terms;
  }

  std::optional<Terms> of_node(const Node& node, int depth = 0) {
    const bool is_arithmetic = node.is(ops::add) || node.is(ops::sub) || node.is(ops::mul) ||
                               node.is(ops::div) || node.is(ops::pow) || node.is(ops::neg);
    if (!is_arithmetic || depth > deepest_expression) return std::nullopt;
    const std::optional<Terms> left = of_value(node.input(0), depth);
    if (!left) return std::nullopt;
    if (node.is(ops::neg)) return product_of(*left, {-1});
    const std::optional<Terms> right = of_value(node.input(1), depth);
    if (!right) return std::nullopt;
    if (node.is(ops::add)) return sum_of(*left, *right);
    if (node.is(ops::sub)) return sum_of(*left, *product_of(*right, {-1}));
    if (node.is(ops::mul)) return product_of(*left, *right);

    const std::optional<double> scalar = scalar_of(node.input(1));
    if (!scalar) return std::nullopt;
    if (node.is(ops::div)) return product_of(*left, {1 / *scalar});
    const std::optional<Terms> square = product_of(*left, *left);
    if (*scalar == 2) return square;
    return square && *scalar == 3 ? product_of(*square, *left) : std::nullopt;
  }

  bool scalars_widen_x() const { return scalar_rank_ > (x->type().shape ? x->type().rank() : 0); }

 private:
  std::optional<Terms> of_scalar(double scalar, const Value& value) {
    // Factors far from 1 could cancel each other, but overflow on the way. Zero would hide a NaN.
    if (!(std::abs(scalar) > 0.01 && std::abs(scalar) < 100)) return std::nullopt;
    scalar_rank_ = std::max(scalar_rank_, value.type().rank());
    return Terms{scalar};
  }

  int scalar_rank_ = 0;
};

// Allows for the rounding of two constants in the graph's type, or for float32 constants given to six digits.
bool is_close(double found, double wanted, ElementType type) {
  // Constants such as 0.5 and 1 need no rounding. In a half float, the next number is another function.
  if (size_of(type) == 2 && 2 * wanted == std::round(2 * wanted)) return found == wanted;
  double tolerance = 0x1p-20;
  if (type == ElementType::float64) tolerance = 0x1p-50;
  if (type == ElementType::float16) tolerance = 0x1p-10;
  if (type == ElementType::bfloat16) tolerance = 0x1p-7;
  return std::abs(found - wanted) <= tolerance * std::abs(wanted);
}

const Activation* activation_if(const Node* node, ActivationKind kind) {
  if (node == nullptr || !node->is(ops::activate)) return nullptr;
  const auto& activation = node->attributes<Activation>();
  return activation.kind == kind ? &activation : nullptr;
}

// Which activation the terms are, given the terms of their gate's argument.
std::optional<Activation> gated_activation(const Terms& terms, const Node& gate, const Terms& argument) {
  const ElementType type = gate.output().type().element;
  const auto equal = [&](const Terms& found, const Terms& wanted) {
    return std::ranges::equal(found, wanted,
                              [&](double one, double other) { return is_close(one, other, type); });
  };
  // x * (plain + gated * gate(wanted_argument))
  const auto is = [&](double plain, double gated, const Terms& wanted_argument) {
    return equal(terms, {0, plain, 0, 0, 0, gated}) && equal(argument, wanted_argument);
  };
  constexpr double erf_slope = 1 / std::numbers::sqrt2;
  constexpr double tanh_slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;

  if (gate.is(ops::erf) && (is(0.5, 0.5, {0, erf_slope}) || is(0.5, -0.5, {0, -erf_slope}))) {
    return Activation{.kind = ActivationKind::gelu};
  }
  if (gate.is(ops::erfc) && is(0, 0.5, {0, -erf_slope})) return Activation{.kind = ActivationKind::gelu};
  if (activation_if(&gate, ActivationKind::tanh) && is(0.5, 0.5, {0, tanh_slope, 0, 0.044715 * tanh_slope})) {
    return Activation{.kind = ActivationKind::gelu_tanh};
  }
  if (activation_if(&gate, ActivationKind::sigmoid) && is(0, 1, {0, 1})) {
    return Activation{.kind = ActivationKind::silu};
  }
  if (const Activation* hard = activation_if(&gate, ActivationKind::hard_sigmoid); hard && is(0, 1, {0, 1})) {
    return Activation{.kind = ActivationKind::hard_swish, .alpha = hard->alpha, .beta = hard->beta};
  }
  // An attribute holds a sixth too coarsely for float64.
  const Activation* clip =
      type != ElementType::float64 ? activation_if(&gate, ActivationKind::clip) : nullptr;
  if (clip != nullptr && clip->alpha == 0 && clip->beta == 6 && is(0, 1.0 / 6, {3, 1})) {
    return Activation{.kind = ActivationKind::hard_swish, .alpha = 1.0F / 6, .beta = 0.5F};
  }
  return std::nullopt;
}

bool fuse_gated_product(Node& node, Rewriter& rewriter) {
  if (!node.is(ops::mul) && !node.is(ops::div)) return false;
  Expansion expansion;
  const std::optional<Terms> terms = expansion.of_node(node);
  if (!terms || expansion.x == nullptr || expansion.gate == nullptr) return false;
  const std::optional<Terms> argument = expansion.of_value(expansion.gate->input(0));
  if (!argument || expansion.scalars_widen_x()) return false;
  const std::optional<Activation> activation = gated_activation(*terms, *expansion.gate, *argument);
  if (!activation) return false;
  rewriter.replace(node, rewriter.add(ops::activate, {expansion.x}, *activation));
  return true;
}

bool turn_bound_into_clip(Node& node, Rewriter& rewriter) {
  const bool is_lower = node.is(ops::max);
  const std::optional<ScalarOperation> bound = scalar_operation(node, is_lower ? ops::max : ops::min);
  if (!bound || !is_float(bound->operand->type().element) || !fits_float(bound->scalar)) return false;
  // Between zeros of either sign, the first operand wins, but a clip always keeps x.
  if (bound->scalar == 0 && bound->operand != &node.input(0)) return false;
  Activation clip = {.kind = ActivationKind::clip, .alpha = -infinity, .beta = infinity};
  (is_lower ? clip.alpha : clip.beta) = static_cast<float>(bound->scalar);
  rewriter.replace(node, rewriter.add(ops::activate, {bound->operand}, clip));
  return true;
}

bool join_clips(Node& node, Rewriter& rewriter) {
  const Activation* outer = activation_if(&node, ActivationKind::clip);
  if (outer == nullptr) return false;
  const Node* earlier = inner_producer_if(node.input(0), ops::activate);
  const Activation* inner = activation_if(earlier, ActivationKind::clip);
  if (inner == nullptr) return false;
  const Activation joined = {.kind = ActivationKind::clip,
                             .alpha = static_cast<float>(activate(inner->alpha, *outer)),
                             .beta = static_cast<float>(activate(inner->beta, *outer))};
  // Ranges that do not overlap give a constant, whose sign one clip could get wrong if it is zero.
  if (!(joined.alpha < joined.beta)) return false;
  rewriter.replace(node, rewriter.add(ops::activate, {&earlier->input(0)}, joined));
  return true;
}

bool fuse_activation(Node& node, Rewriter& rewriter) {
  return fuse_gated_product(node, rewriter) || turn_bound_into_clip(node, rewriter) ||
         join_clips(node, rewriter);
}

}  // namespace

const Pass passes::fuse_activations = {.name = "fuse-activations", .rewrite = fuse_activation};

}  // namespace graphmill
