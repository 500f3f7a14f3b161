// The linear models and support vector machines of ai.onnx.ml, as matrix products.
#include "import/onnx/converters.h"
#include "import/onnx/ml_pieces.h"
#include "ops/elementwise/activation.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/indexing/indexing.h"
#include "ops/linalg/matmul.h"
#include "ops/ml/class_probabilities.h"
#include "ops/shape/shape.h"

namespace graphmill::onnx {
namespace {

// A list attribute as that many rows.
Value* read_rows(NodeContext& node, std::string_view name, int64_t rows) {
  if (rows < 1) fail(ErrorKind::bad_model, "'{}' cannot have {} rows", name, rows);
  return real_constant(node, name, {rows, std::ssize(node.real_span(name)) / rows});
}

Value* row_products(NodeContext& node, Value* x, Value* rows) {
  return node.add(ops::mat_mul, {x, rows}, MatMulAttributes{.transpose_right = true});
}

Value* linear_scores(NodeContext& node, int64_t count) {
  Value* scores = row_products(node, feature_rows(node), read_rows(node, "coefficients", count));
  if (node.real_span("intercepts").empty()) return scores;
  return node.add(ops::add, {scores, real_constant(node, "intercepts", {count})});
}

Value* linear_regressor(NodeContext& node) {
  const int64_t targets = node.integer("targets", 1);
  return transform_targets(node, linear_scores(node, targets), targets, read_post_transform(node));
}

Value* linear_classifier(NodeContext& node) {
  // It tells how the model was trained.
  node.ignore("multi_class");
  Value* labels = read_class_labels(node);
  const PostTransform transform = read_post_transform(node);
  const int64_t intercepts = std::ssize(node.real_span("intercepts"));
  const int64_t count = intercepts > 0 ? intercepts : length_of(labels);
  Value* scores = linear_scores(node, count);
  if (count > 1) {
    node.set_output(1, transform_scores(node, scores, transform));
    return best_label(node, labels, scores);
  }
  if (length_of(labels) != 2) fail(ErrorKind::unsupported, "one score needs two classes");
  node.set_output(1, both_scores(node, scores, transform, ScoreKind::probability));
  return label_above(node, labels, scores, 0);
}

// |x - v|² is |x|² - 2 x.v + |v|², taken around the vectors' mean so that little cancels.
Value* squared_distances(NodeContext& node, Value* x, Value* vectors) {
  Value* centre = reduce(node, Reduction::mean, vectors, list(node, {0}));
  x = node.add(ops::sub, {x, centre});
  vectors = node.add(ops::sub, {vectors, centre});
  const auto squares = [&](Value* rows) {
    return reduce(node, Reduction::sum, absolute_power(node, rows, 2), list(node, {1}));
  };
  Value* cross = row_products(node, x, with_scalar(node, ops::mul, vectors, -2));
  Value* sum =
      node.add(ops::add, {node.add(ops::add, {cross, reshape_to(node, squares(vectors), {-1})}), squares(x)});
  return with_scalar(node, ops::max, sum, 0);
}

enum class SvmKernel : std::uint8_t { linear, polynomial, radial, sigmoid };

// [rows, support vectors]. A model without any is linear, and gets the features themselves.
Value* similarities(NodeContext& node, int64_t count) {
  const auto kernel = node.choice<SvmKernel>("kernel_type", {{"LINEAR", SvmKernel::linear},
                                                             {"POLY", SvmKernel::polynomial},
                                                             {"RBF", SvmKernel::radial},
                                                             {"SIGMOID", SvmKernel::sigmoid}});
  std::vector<double> parameters = node.reals("kernel_params");
  parameters.resize(3);
  const auto [gamma, shift, degree] = std::tie(parameters[0], parameters[1], parameters[2]);
  Value* x = feature_rows(node);
  if (count == 0) return x;
  Value* vectors = read_rows(node, "support_vectors", count);
  if (kernel == SvmKernel::radial)
    return node.add(ops::exp, {with_scalar(node, ops::mul, squared_distances(node, x, vectors), -gamma)});
  Value* products = row_products(node, x, vectors);
  if (kernel == SvmKernel::linear) return products;
  products = with_scalar(node, ops::add, with_scalar(node, ops::mul, products, gamma), shift);
  if (kernel == SvmKernel::polynomial) return with_scalar(node, ops::pow, products, degree);
  return node.add(ops::activate, {products}, Activation{ActivationKind::tanh});
}

Value* is_positive(NodeContext& node, Value* x) {
  return node.add(ops::less, {scalar(node, 0, x), x});
}

Value* svm_regressor(NodeContext& node) {
  Value* products = row_products(node, similarities(node, node.integer("n_supports", 0)),
                                 read_rows(node, "coefficients", 1));
  Value* scores = node.add(ops::add, {products, real_constant(node, "rho", {1})});
  if (node.flag("one_class"))
    scores =
        node.add(ops::where, {is_positive(node, scores), scalar(node, 1, scores), scalar(node, -1, scores)});
  return transform_targets(node, scores, 1, read_post_transform(node));
}

// [rows, pairs], for the pairs of classes (0, 1), (0, 2) and so on. A positive score is a win for the first.
Value* pair_scores(NodeContext& node, int64_t classes) {
  const Shape counts = node.integers("vectors_per_class");
  const std::span<const double> coefficients = node.real_span("coefficients");
  Shape starts = {0};
  for (const int64_t count : counts)
    starts.push_back(starts.back() + std::clamp<int64_t>(count, 0, std::ssize(coefficients) + 1));
  const int64_t vectors = starts.back();
  if (classes < 2 || std::ssize(counts) != classes ||
      element_count(Shape{classes - 1, vectors}) != std::ssize(coefficients) || vectors == 0)
    fail(ErrorKind::unsupported,
         "each class needs support vectors, with a coefficient against each other class");
  const Shape shape = {classes * (classes - 1) / 2, vectors};
  Value* offsets = real_constant(node, "rho", {shape[0]});
  const Tensor weights = Tensor::uninitialised(ElementType::float32, shape);
  float* row = weights.as<float>();
  std::fill_n(row, weights.size(), 0.0F);
  for (int64_t first = 0; first < classes; ++first) {
    for (int64_t second = first + 1; second < classes; ++second, row += vectors) {
      for (const auto& [own, against] : {std::pair(first, second - 1), std::pair(second, first)}) {
        for (int64_t vector = starts[own]; vector < starts[own + 1]; ++vector)
          row[vector] = static_cast<float>(coefficients[(against * vectors) + vector]);
      }
    }
  }
  return node.add(ops::add,
                  {row_products(node, similarities(node, vectors), node.constant(weights)), offsets});
}

// From each pair's first class's share, to [rows, classes, classes] with both classes' shares.
Value* pair_table(NodeContext& node, Value* shares, int64_t classes) {
  const int64_t pairs = classes * (classes - 1) / 2;
  std::vector<int64_t> places(classes * classes, 2 * pairs);
  for (int64_t first = 0, pair = 0; first < classes; ++first) {
    for (int64_t second = first + 1; second < classes; ++second, ++pair) {
      places[(first * classes) + second] = pairs + pair;
      places[(second * classes) + first] = pair;
    }
  }
  Value* zeros = with_scalar(node, ops::mul, slice_on(node, shares, 1, 0, 1), 0);
  return node.add(ops::gather,
                  {join_on(node, {with_complement(node, shares), zeros}, 1),
                   node.constant(Tensor::from_integers(ElementType::int64, {classes, classes}, places))},
                  AxisAttributes{1});
}

// Platt's scaling of each pair, and then their coupling.
Value* class_probabilities(NodeContext& node, Value* scores, int64_t classes) {
  constexpr float min_share = 1e-7F;
  const Shape pairs = {classes * (classes - 1) / 2};
  Value* odds = node.add(ops::add, {node.add(ops::mul, {scores, real_constant(node, "prob_a", pairs)}),
                                    real_constant(node, "prob_b", pairs)});
  Value* shares = transform_scores(node, node.add(ops::neg, {odds}), PostTransform::logistic);
  shares = node.add(ops::activate, {shares}, Activation{ActivationKind::clip, min_share, 1 - min_share});
  return node.add(ops::couple_pairs, {pair_table(node, shares, classes)});
}

Value* svm_classifier(NodeContext& node) {
  Value* labels = read_class_labels(node);
  const int64_t classes = length_of(labels);
  const PostTransform transform = read_post_transform(node);
  Value* scores = pair_scores(node, classes);
  if (!node.real_span("prob_a").empty() || !node.real_span("prob_b").empty()) {
    node.set_output(1, transform_scores(node, class_probabilities(node, scores, classes), transform));
  } else if (classes > 2) {
    node.set_output(1, transform_scores(node, scores, transform));
  } else {
    node.set_output(1, both_scores(node, scores, transform, ScoreKind::margin));
  }
  Value* wins = pair_table(node, cast(node, is_positive(node, scores), ElementType::float32), classes);
  return best_label(node, labels, drop_axes(node, reduce(node, Reduction::sum, wins, list(node, {2})), {2}));
}

}  // namespace

ConverterTable linear_model_converters() {
  return {
      {"ai.onnx.ml.LinearClassifier", linear_classifier},
      {"ai.onnx.ml.LinearRegressor", linear_regressor},
      {"ai.onnx.ml.SVMClassifier", svm_classifier},
      {"ai.onnx.ml.SVMRegressor", svm_regressor},
  };
}

}  // namespace graphmill::onnx
