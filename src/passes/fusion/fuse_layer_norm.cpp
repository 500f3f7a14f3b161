// Turns (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon) over trailing axes into a LayerNorm, which
// then takes in the scale and bias after it. Inner values with other consumers stay for those.
#include <algorithm>

#include "ops/common/type_rules.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/normalisation.h"
#include "ops/reduction/reduction.h"
#include "passes/common/matching.h"
#include "passes/observer.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

// A value, and the first of the trailing axes that it is averaged over.
struct Rows {
  Value* value;
  int64_t axis;
  bool operator==(const Rows&) const = default;
};

std::optional<Rows> match_mean(const Value& value) {
  const Node* reduce = producer_if(value, ops::reduce);
  if (reduce == nullptr) return std::nullopt;
  const auto& attributes = reduce->attributes<ReduceAttributes>();
  if (attributes.reduction != Reduction::mean || !attributes.keep_dims) return std::nullopt;
  const std::optional<Shape> axes = reduced_axes_of(*reduce);
  if (!axes || axes->empty() || axes->front() + std::ssize(*axes) != value.type().rank()) return std::nullopt;
  return Rows{.value = &reduce->input(0), .axis = -std::ssize(*axes)};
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

// The node computes centred / sqrt(radicand).
bool fuse_normalisation(Node& node, const Value& centred, const Value* radicand, Rewriter& rewriter) {
  const std::optional<Rows> rows = match_centred(centred);
  if (!rows || radicand == nullptr) return false;
  // In half precision the squares overflow where LayerNorm's do not.
  const ElementType type = centred.type().element;
  if (type != ElementType::float32 && type != ElementType::float64)
    return decline(node, "it is not float32 or float64");
  const std::optional<ScalarOperation> epsilon = scalar_operation(radicand->producer(), ops::add);
  if (!epsilon || !fits_float(epsilon->scalar))
    return decline(node, "no float32 constant is added under the root");
  const std::optional<Rows> squares = match_mean(*epsilon->operand);
  if (!squares || squares->axis != rows->axis)
    return decline(node, "what is under the root is no mean over the same axes");
  const Value* deviations = base_of_square(*squares->value);
  if (deviations == nullptr || match_centred(*deviations) != rows)
    return decline(node, "what is under the root is not the variance of the same rows");
  const NormAttributes attributes = {.axis = rows->axis, .epsilon = static_cast<float>(epsilon->scalar)};
  rewriter.replace(node, rewriter.add(ops::layer_norm, {rows->value}, attributes));
  return true;
}

// Whether the parameter has one element for each that the LayerNorm averages, and the same for all rows.
bool spans_one_row(const TensorType& parameter, const Node& norm) {
  const TensorType& x = norm.input(0).type();
  if (!parameter.shape || !x.shape) return false;
  const int row_rank = x.rank() - normalise_axis(norm.attributes<NormAttributes>().axis, x.rank());
  if (parameter.rank() < row_rank || parameter.rank() > x.rank()) return false;
  for (int axis = -parameter.rank(); axis < 0; ++axis) {
    if (parameter.dim(axis) != (axis < -row_rank ? Dim(1) : x.dim(axis))) return false;
  }
  return true;
}

// The node applies `parameter` to `normalised`, as the LayerNorm's input `slot` would.
bool absorb_parameter(Node& node, const Value& normalised, Value& parameter, int slot, Rewriter& rewriter) {
  const Node* norm = inner_producer_if(normalised, ops::layer_norm);
  if (norm == nullptr || norm->has_input(slot) || norm->has_input(2)) return false;
  if (!spans_one_row(parameter.type(), *norm)) return false;
  std::vector<Value*> inputs = norm->inputs();
  inputs.resize(slot + 1);
  inputs[slot] = &parameter;
  rewriter.replace(node, rewriter.add(ops::layer_norm, inputs, norm->fields()));
  return true;
}

bool fuse_norm(Node& node, Rewriter& rewriter) {
  if (node.is(ops::div))
    return fuse_normalisation(node, node.input(0), base_of_root(node.input(1)), rewriter);
  if (!node.is(ops::mul) && !node.is(ops::add)) return false;
  return std::ranges::any_of(std::initializer_list<int>{0, 1}, [&](int side) {
    const Value& first = node.input(side);
    Value& second = node.input(1 - side);
    if (node.is(ops::add)) return absorb_parameter(node, first, second, 2, rewriter);
    return fuse_normalisation(node, first, base_of_inverse_root(second), rewriter) ||
           absorb_parameter(node, first, second, 1, rewriter);
  });
}

}  // namespace

const Pass passes::fuse_layer_norm = {.name = "fuse-layer-norm", .rewrite = fuse_norm};

}  // namespace graphmill
