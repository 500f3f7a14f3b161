// Turns (x - mean(x)) / sqrt(variance(x) + epsilon) over neighbouring axes into a LayerNorm, and
// x / sqrt(mean(x^2) + epsilon) into an RmsNorm. Each then takes in the scale and bias after it. Inner values
// with other consumers stay for those.
#include <algorithm>
#include <cmath>

#include "ops/elementwise/activation.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/normalisation.h"
#include "ops/reduction/reduction.h"
#include "passes/common/matching.h"
#include "passes/observer.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

// A value, and the axes that it is averaged over, as a LayerNorm names them.
struct Rows {
  Value* value;
  int64_t axis;
  int64_t kept_axes;
  bool operator==(const Rows&) const = default;
};

std::optional<Rows> match_mean(const Value& value) {
  const Node* reduce = producer_if(value, ops::reduce);
  if (reduce == nullptr) return std::nullopt;
  const auto& attributes = reduce->attributes<ReduceAttributes>();
  if (attributes.reduction != Reduction::mean || !attributes.keep_dims) return std::nullopt;
  const std::optional<Shape> axes = reduced_axes_of(*reduce);
  if (!axes || axes->empty() || axes->front() + std::ssize(*axes) != axes->back() + 1) return std::nullopt;
  const int rank = value.type().rank();
  return Rows{.value = &reduce->input(0), .axis = axes->front() - rank, .kept_axes = rank - 1 - axes->back()};
}

// x - mean(x)
std::optional<Rows> match_centred(const Value& value) {
  const Node* difference = producer_if(value, ops::sub);
  if (difference == nullptr) return std::nullopt;
  const std::optional<Rows> rows = match_mean(difference->input(1));
  return rows && rows->value == &difference->input(0) ? rows : std::nullopt;
}

Value* base_of_power(const Value& value, double exponent) {
  const std::optional<ScalarOperation> power = scalar_operation(value.producer(), ops::pow);
  return power && power->scalar == exponent ? power->operand : nullptr;
}

Value* base_of_square(const Value& value) {
  const Node* product = producer_if(value, ops::mul);
  if (product != nullptr && &product->input(0) == &product->input(1)) return &product->input(0);
  return base_of_power(value, 2);
}

Value* base_of_root(const Value& value) {
  const Node* root = producer_if(value, ops::sqrt);
  return root != nullptr ? &root->input(0) : base_of_power(value, 0.5);
}

Value* base_of_inverse_root(const Value& value) {
  const Node& node = value.producer();
  if (node.is(ops::reciprocal)) return base_of_root(node.input(0));
  if (node.is(ops::div) && scalar_of(node.input(0)) == 1.0 && keeps_shape_of(node, node.input(1))) {
    return base_of_root(node.input(1));
  }
  return base_of_power(value, -0.5);
}

// mean(x^2), for the rows of x.
std::optional<Rows> match_mean_square(const Value& value) {
  std::optional<Rows> rows = match_mean(value);
  if (rows) rows->value = base_of_square(*rows->value);
  return rows && rows->value != nullptr ? rows : std::nullopt;
}

// The mean square of centred values. Keras also takes away the square of what is left of their mean, and
// clips.
std::optional<Rows> match_variance(const Value& value) {
  if (const Node* clip = producer_if(value, ops::activate)) {
    const auto& activation = clip->attributes<Activation>();
    const bool is_relu =
        activation.kind == ActivationKind::clip && activation.alpha == 0 && activation.beta == INFINITY;
    return is_relu ? match_variance(clip->input(0)) : std::nullopt;
  }
  const Node* difference = producer_if(value, ops::sub);
  const std::optional<Rows> squares = match_mean_square(difference != nullptr ? difference->input(0) : value);
  if (!squares) return std::nullopt;
  if (difference != nullptr) {
    const Value* mean = base_of_square(difference->input(1));
    if (mean == nullptr || match_mean(*mean) != squares) return std::nullopt;
  }
  const std::optional<Rows> rows = match_centred(*squares->value);
  return rows && rows->axis == squares->axis && rows->kept_axes == squares->kept_axes ? rows : std::nullopt;
}

// What a value is divided by: sqrt(spread + epsilon). It may then be multiplied by a scale.
struct Divisor {
  const Value* radicand = nullptr;
  Value* scale = nullptr;
};

// A factor that is an inverse root, or its product with a scale, as in TensorFlow.
Divisor divisor_for(const Value& factor) {
  if (const Value* radicand = base_of_inverse_root(factor)) return {.radicand = radicand};
  const Node* product = producer_if(factor, ops::mul);
  for (int side = 0; product != nullptr && side < 2; ++side) {
    if (const Value* radicand = base_of_inverse_root(product->input(side)))
      return {radicand, &product->input(1 - side)};
  }
  return {};
}

// The node computes numerator / sqrt(radicand) * scale + bias, where the last two may be null. The numerator
// is x, with or without its mean.
bool replace_by_norm(Node& node, Value& x, const std::optional<Rows>& centred, const Divisor& divisor,
                     Value* bias, Rewriter& rewriter) {
  if (divisor.radicand == nullptr) return false;
  const std::optional<ScalarOperation> epsilon = scalar_operation(divisor.radicand->producer(), ops::add);
  const Value& spread = epsilon ? *epsilon->operand : *divisor.radicand;
  const bool is_layer_norm = centred && match_variance(spread) == centred;
  const std::optional<Rows> rows = is_layer_norm ? centred : match_mean_square(spread);
  if (!is_layer_norm && (!rows || rows->value != &x || bias != nullptr))
    return centred && decline(node, "what is under the root is not the variance of the same rows");
  // In half precision the squares overflow where the op's do not.
  if (size_of(x.type().element) < 4 || !is_float(x.type().element))
    return decline(node, "it is not float32 or float64");
  if (!epsilon || !fits_float(epsilon->scalar))
    return decline(node, "no float32 constant is added under the root");
  const LayerNormAttributes attributes = {
      .axis = rows->axis, .epsilon = static_cast<float>(epsilon->scalar), .kept_axes = rows->kept_axes};
  Value* result = &rewriter.add(is_layer_norm ? ops::layer_norm : ops::rms_norm, {rows->value}, attributes);
  if (divisor.scale != nullptr) result = &rewriter.add(ops::mul, {result, divisor.scale});
  if (bias != nullptr) result = &rewriter.add(ops::add, {result, bias});
  rewriter.replace(node, *result);
  return true;
}

bool fuse_quotient(Node& node, Value& numerator, const Divisor& divisor, Rewriter& rewriter) {
  return replace_by_norm(node, numerator, match_centred(numerator), divisor, nullptr, rewriter);
}

// x * factor + (bias - mean * factor), as tf.nn.batch_normalization has it.
bool fuse_scaled_and_shifted(Node& node, const Value& scaled, const Value& shift, Rewriter& rewriter) {
  const Node* product = producer_if(scaled, ops::mul);
  const Node* difference = producer_if(shift, ops::sub);
  const Node* scaled_mean = difference != nullptr ? producer_if(difference->input(1), ops::mul) : nullptr;
  if (product == nullptr || scaled_mean == nullptr || &product->input(1) != &scaled_mean->input(1))
    return false;
  const std::optional<Rows> rows = match_mean(scaled_mean->input(0));
  return rows && rows->value == &product->input(0) &&
         replace_by_norm(node, *rows->value, rows, divisor_for(product->input(1)), &difference->input(0),
                         rewriter);
}

// Whether the parameter is the same for all rows, or else the same within each, as in an instance
// normalisation.
bool suits_as_parameter(const TensorType& parameter, const Node& norm) {
  const TensorType& x = norm.input(0).type();
  if (!parameter.shape || !x.shape || parameter.rank() > x.rank()) return false;
  const AxisRange axes = norm.attributes<LayerNormAttributes>().axes(x.rank());
  for (int axis = 0; axis < axes.begin; ++axis) {
    if (extent_of(parameter, x, {axis, axis + 1}) == Extent::other) return false;
  }
  const Extent normalised = extent_of(parameter, x, axes);
  const Extent kept = extent_of(parameter, x, {axes.end, x.rank()});
  if (normalised == Extent::one_element) return kept != Extent::other;
  return normalised == Extent::whole && kept == Extent::one_element &&
         extent_of(parameter, x, {0, axes.begin}) == Extent::one_element;
}

// The node applies `parameter` to `normalised`, as the norm's input `slot` would.
bool absorb_parameter(Node& node, const Value& normalised, Value& parameter, int slot, Rewriter& rewriter) {
  const Node* norm = inner_producer_if(normalised, ops::layer_norm);
  if (norm == nullptr) norm = inner_producer_if(normalised, ops::rms_norm);
  if (norm == nullptr || norm->has_input(slot) || norm->has_input(2)) return false;
  if (!suits_as_parameter(parameter.type(), *norm)) return false;
  std::vector<Value*> inputs = norm->inputs();
  inputs.resize(slot + 1);
  inputs[slot] = &parameter;
  rewriter.replace(node, rewriter.add(norm->op(), inputs, norm->fields()));
  return true;
}

bool fuse_norm(Node& node, Rewriter& rewriter) {
  if (node.is(ops::div))
    return fuse_quotient(node, node.input(0), {.radicand = base_of_root(node.input(1))}, rewriter);
  if (!node.is(ops::mul) && !node.is(ops::add)) return false;
  return std::ranges::any_of(std::initializer_list<int>{0, 1}, [&](int side) {
    Value& first = node.input(side);
    Value& second = node.input(1 - side);
    if (node.is(ops::add))
      return absorb_parameter(node, first, second, 2, rewriter) ||
             fuse_scaled_and_shifted(node, first, second, rewriter);
    return fuse_quotient(node, first, divisor_for(second), rewriter) ||
           absorb_parameter(node, first, second, 1, rewriter);
  });
}

}  // namespace

const Pass passes::fuse_layer_norm = {.name = "fuse-layer-norm", .rewrite = fuse_norm};

}  // namespace graphmill
