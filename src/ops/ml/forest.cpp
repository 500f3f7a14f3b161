#include "ops/ml/forest.h"

#include <algorithm>
#include <cmath>

#include "base/pacer.h"
#include "ir/op_rules.h"
#include "ops/common/operands.h"
#include "ops/common/size_rules.h"

namespace graphmill {
namespace {

void require_table(const TensorType& type, ElementType element, Dims shape, std::string_view what) {
  const TensorType wanted{element, std::move(shape)};
  if (contradict(type, wanted))
    fail(ErrorKind::bad_model, "the {} must be {}, but are {}", what, to_string(wanted), to_string(type));
}

void infer_forest(TypeContext& context) {
  const TensorType& x = context.input(0);
  if (x.element != ElementType::float64) require_element(x, ElementType::float32, "the input");
  require_rank(x, 2, "the input");
  const auto rows_of = [&](int index) {
    return context.input(index).shape ? context.input(index).dim(0) : Dim::unknown();
  };
  require_table(context.input(1), ElementType::int32, {Dim::unknown()}, "roots");
  require_table(context.input(2), ElementType::int32, {Dim::unknown(), 4}, "branches");
  require_table(context.input(3), x.element, {rows_of(2)}, "thresholds");
  require_table(context.input(4), ElementType::int32, {Dim::unknown(), 2}, "votes");
  require_table(context.input(5), x.element, {rows_of(4)}, "weights");
  context.add_output(
      checked_type(x.element, Dims{rows_of(0), context.attributes<ForestAttributes>().targets}));
}

void run_forest(KernelContext& context) {
  const auto [targets, fold] = context.attributes<ForestAttributes>();
  const ForestTables tables(context.input(1), context.input(2), context.input(4), targets);
  const Shape& shape = context.input(0).shape;
  require_features(context.input(0), tables.features);
  const WideInput<double> x(context, 0);
  const WideInput<double> thresholds(context, 3);
  const WideInput<double> weights(context, 5);
  const WideOutput<double> y(context.output());
  std::vector<double> totals;
  Pacer pacer;
  for (int64_t row = 0; row < shape[0]; ++row) {
    pacer.count(std::ssize(tables.roots));
    totals.assign(targets, empty_fold(fold));
    for (int32_t at : tables.roots) {
      while (at >= 0) {
        const ForestBranch& branch = tables.branches[at];
        const double value = x[(row * shape[1]) + branch.feature];
        at =
            (std::isnan(value) ? branch.nan_is_low != 0 : value <= thresholds[at]) ? branch.low : branch.high;
      }
      for (at = ~at;; ++at) {
        const ForestVote& vote = tables.votes[at];
        if (vote.target >= 0) totals[vote.target] = fold_vote(fold, totals[vote.target], weights[at]);
        if (vote.ends_leaf != 0) break;
      }
    }
    for (int64_t target = 0; target < targets; ++target)
      y.set((row * targets) + target, finish_fold(fold, totals[target]));
  }
}

}  // namespace

ForestTables::ForestTables(const TensorView& root_list, const TensorView& branch_list,
                           const TensorView& vote_list, int64_t targets)
    : roots(root_list.as<int32_t>(), root_list.shape[0]),
      branches(branch_list.as<ForestBranch>(), branch_list.shape[0]),
      votes(vote_list.as<ForestVote>(), vote_list.shape[0]) {
  const auto check_child = [&](int32_t child, int64_t parent) {
    if (child < 0 ? ~child >= std::ssize(votes) : child <= parent || child >= std::ssize(branches))
      fail(ErrorKind::bad_model, "a tree leads to {}, which is neither a leaf nor a later branch", child);
  };
  for (const int32_t root : roots) check_child(root, -1);
  for (int64_t index = 0; index < std::ssize(branches); ++index) {
    const ForestBranch& branch = branches[index];
    check_child(branch.low, index);
    check_child(branch.high, index);
    if (branch.feature < 0) fail(ErrorKind::bad_model, "a tree reads feature {}", branch.feature);
    features = std::max(features, int64_t{branch.feature} + 1);
  }
  for (const ForestVote& vote : votes) {
    if (vote.target < -1 || vote.target >= targets)
      fail(ErrorKind::bad_model, "a leaf votes for target {} of {}", vote.target, targets);
  }
  if (!votes.empty() && votes.back().ends_leaf == 0) fail(ErrorKind::bad_model, "the last leaf has no end");
}

void require_features(const TensorView& x, int64_t features) {
  if (x.shape[1] < features)
    fail(ErrorKind::bad_input, "the trees read {} features, but a row has {}", features, x.shape[1]);
}

double fold_vote(VoteFold fold, double total, double weight) {
  if (fold == VoteFold::sum) return total + weight;
  return fold == VoteFold::min ? std::fmin(total, weight) : std::fmax(total, weight);
}

double finish_fold(VoteFold fold, double total) {
  return fold != VoteFold::sum && std::isnan(total) ? 0 : total;
}

constinit const Op ops::forest = {
    .name = "Forest",
    .summary =
        "The folded votes [rows, targets] of decision trees. Thresholds and weights have x's type, and the "
        "other tables are int32.",
    .inputs =
        "x[rows, features], roots, branches[count, 4], thresholds[count], votes[count, 2], weights[count]",
    .default_attributes = defaults_of<ForestAttributes>,
    .infer = infer_forest,
    .kernel = run_forest,
    .axes = rules::batch_axis,
    .flops =
        [](const KernelContext& step) {
          return rules::elements(step.output()) * rules::elements(step.input(1));
        },
    .halves = Halves::as_given};

void register_forest_ops(OpList& list) {
  list.push_back(&ops::forest);
}

}  // namespace graphmill
