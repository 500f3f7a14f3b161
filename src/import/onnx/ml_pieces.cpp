#include "import/onnx/ml_pieces.h"

#include <numbers>

#include "ops/elementwise/activation.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/indexing/indexing.h"
#include "ops/nn/normalisation.h"
#include "ops/shape/shape.h"

namespace graphmill::onnx {
namespace {

// Scores that are all but zero stay so.
Value* softmax_zero(NodeContext& node, Value* scores) {
  Value* axes = list(node, {1});
  Value* is_live = node.add(ops::less, {scalar(node, 1e-7F, scores), node.add(ops::abs, {scores})});
  Value* powers =
      node.add(ops::exp, {node.add(ops::sub, {scores, reduce(node, Reduction::max, scores, axes)})});
  powers = node.add(ops::where, {is_live, powers, scalar(node, 0, scores)});
  return node.add(ops::div, {powers, reduce(node, Reduction::sum, powers, axes)});
}

// With Winitzki's approximation of the inverse of erf, as in ONNX's reference.
Value* probit(NodeContext& node, Value* scores) {
  constexpr double shape = 0.147;
  Value* one = scalar(node, 1, scores);
  Value* x = node.add(ops::sub, {node.add(ops::add, {scores, scores}), one});
  Value* logarithm =
      node.add(ops::log, {node.add(ops::mul, {node.add(ops::sub, {one, x}), node.add(ops::add, {one, x})})});
  Value* shift = with_scalar(node, ops::add, with_scalar(node, ops::mul, logarithm, 0.5),
                             2 / (std::numbers::pi * shape));
  Value* square =
      node.add(ops::sub, {node.add(ops::mul, {shift, shift}), with_scalar(node, ops::div, logarithm, shape)});
  Value* size =
      node.add(ops::sqrt,
               {with_scalar(node, ops::mul, node.add(ops::sub, {node.add(ops::sqrt, {square}), shift}), 2)});
  return node.add(ops::mul, {node.add(ops::sign, {x}), size});
}

}  // namespace

PostTransform read_post_transform(NodeContext& node) {
  return node.choice<PostTransform>("post_transform", {{"NONE", PostTransform::none},
                                                       {"SOFTMAX", PostTransform::softmax},
                                                       {"LOGISTIC", PostTransform::logistic},
                                                       {"SOFTMAX_ZERO", PostTransform::softmax_zero},
                                                       {"PROBIT", PostTransform::probit}});
}

Value* transform_scores(NodeContext& node, Value* scores, PostTransform transform) {
  switch (transform) {
    case PostTransform::softmax:
      return node.add(ops::softmax, {scores});
    case PostTransform::logistic:
      return node.add(ops::activate, {scores}, Activation{ActivationKind::sigmoid});
    case PostTransform::softmax_zero:
      return softmax_zero(node, scores);
    case PostTransform::probit:
      return probit(node, scores);
    default:
      return scores;
  }
}

Value* transform_targets(NodeContext& node, Value* scores, int64_t targets, PostTransform transform) {
  const bool is_softmax = transform == PostTransform::softmax || transform == PostTransform::softmax_zero;
  return targets == 1 && is_softmax ? scores : transform_scores(node, scores, transform);
}

Value* with_complement(NodeContext& node, Value* scores) {
  return join_on(node, {node.add(ops::sub, {scalar(node, 1, scores), scores}), scores}, 1);
}

ScoreKind kind_taken_by(PostTransform transform, ScoreKind plain) {
  if (transform == PostTransform::none) return plain;
  return transform == PostTransform::probit ? ScoreKind::probability : ScoreKind::margin;
}

Value* both_scores(NodeContext& node, Value* scores, PostTransform transform, ScoreKind plain) {
  Value* both = kind_taken_by(transform, plain) == ScoreKind::margin
                    ? join_on(node, {node.add(ops::neg, {scores}), scores}, 1)
                    : with_complement(node, scores);
  return transform_scores(node, both, transform);
}

Value* feature_rows(NodeContext& node, ElementType element) {
  return node.add(ops::flatten, {cast(node, node.input(0), element)}, AxisAttributes{-1});
}

Value* real_constant(NodeContext& node, std::string_view name, const Shape& shape) {
  const std::vector<double> values = node.reals(name);
  if (std::ssize(values) != element_count(shape))
    fail(ErrorKind::bad_model, "'{}' has {} entries, which cannot be {}", name, values.size(),
         to_string(shape));
  return node.constant(Tensor::from_doubles(ElementType::float32, shape, values));
}

Value* listed_constant(NodeContext& node, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (!node.has(name)) continue;
    if (name.ends_with("tensor")) {
      const Tensor tensor = node.tensor(name);
      return node.constant(tensor.reshaped({tensor.size()}));
    }
    if (name.ends_with("strings"))
      return node.constant(Tensor::from_strings({std::ssize(node.texts(name))}, node.texts(name)));
    if (name.ends_with("ints") || name.ends_with("int64s")) return list(node, node.integers(name));
    return real_constant(node, name, {std::ssize(node.real_span(name))});
  }
  return nullptr;
}

int64_t length_of(const Value* constant) {
  return constant != nullptr ? constant->constant()->size() : 0;
}

Value* read_class_labels(NodeContext& node) {
  Value* labels = listed_constant(node, {"classlabels_strings", "classlabels_ints", "classlabels_int64s"});
  if (length_of(labels) == 0) fail(ErrorKind::bad_model, "the class labels are missing");
  return labels;
}

Value* best_label(NodeContext& node, Value* labels, Value* scores) {
  return node.add(ops::gather, {labels, node.add(ops::arg_reduce, {scores},
                                                 ArgReduceAttributes{.axis = 1, .keep_dims = false})});
}

Value* label_above(NodeContext& node, Value* labels, Value* scores, double limit) {
  Value* is_above = node.add(ops::less, {scalar(node, limit, scores), drop_axes(node, scores, {1})});
  return node.add(ops::gather, {labels, cast(node, is_above, ElementType::int64)});
}

}  // namespace graphmill::onnx
