#include "ops/ml/class_probabilities.h"

#include <algorithm>

#include "ir/op_rules.h"
#include "ops/common/loops.h"
#include "ops/common/type_rules.h"

namespace graphmill {
namespace {

void infer_couple_pairs(TypeContext& context) {
  const TensorType& x = context.input(0);
  require_float(x, "the input");
  require_rank(x, 3, "the input");
  const Dims shape = x.shape.value_or(Dims(3, Dim::unknown()));
  context.add_output({x.element, Dims{shape[0], require_equal(shape[2], shape[1], "the number of columns")}});
}

// The second method of Wu, Lin and Weng: minimises p'Qp over the p that sum to 1, a coordinate at a time. It
// stops where LIBSVM does, which is early enough to show in the result.
std::vector<double> couple(const double* pairs, int64_t classes) {
  constexpr int max_sweeps = 100;
  const double tolerance = 0.005 / classes;
  std::vector<double> form(classes * classes);
  for (int64_t row = 0; row < classes; ++row) {
    for (int64_t column = 0; column < classes; ++column) {
      if (column == row) continue;
      const double loss = pairs[(column * classes) + row];
      form[(row * classes) + row] += loss * loss;
      form[(row * classes) + column] = -loss * pairs[(row * classes) + column];
    }
  }
  std::vector<double> shares(classes, 1.0 / classes);
  std::vector<double> slopes(classes);
  const auto slope_on = [&](int64_t row) { return dot(&form[row * classes], 1, shares.data(), 1, classes); };
  for (int sweep = 0; sweep < max_sweeps; ++sweep) {
    for (int64_t row = 0; row < classes; ++row) slopes[row] = slope_on(row);
    double value = dot(slopes.data(), 1, shares.data(), 1, classes);
    if (std::ranges::all_of(slopes, [&](double slope) { return std::abs(slope - value) < tolerance; })) break;
    for (int64_t row = 0; row < classes; ++row) {
      const double slope = slope_on(row);
      const double curvature = form[(row * classes) + row];
      const double step = (value - slope) / curvature;
      shares[row] += step;
      for (double& share : shares) share /= 1 + step;
      value = (value + (step * ((step * curvature) + (2 * slope)))) / ((1 + step) * (1 + step));
    }
  }
  return shares;
}

void run_couple_pairs(KernelContext& context) {
  const int64_t classes = context.output().shape[1];
  const WideInput<double> x(context, 0);
  const WideOutput<double> y(context.output());
  for (int64_t written = 0; written < y.size();) {
    for (const double share : couple(x.data() + (written * classes), classes)) y.set(written++, share);
  }
}

}  // namespace

constinit const Op ops::couple_pairs = {
    .name = "CouplePairs",
    .summary = "The probability of each class, where x[i][j] is that of class i, given that it is i or j.",
    .inputs = "x[rows, classes, classes]",
    .infer = infer_couple_pairs,
    .kernel = run_couple_pairs,
    .axes = rules::batch_axis,
    .flops = rules::flops_per_input<2>,
    .halves = Halves::as_given};

void register_class_probability_ops(OpList& list) {
  list.push_back(&ops::couple_pairs);
}

}  // namespace graphmill
