#include "passes/data_parallel/counts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "ops/control/branching.h"
#include "ops/control/control_flow.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/reduction/reduction.h"
#include "ops/shape/movement.h"
#include "ops/state/variables.h"
#include "passes/common/matching.h"
#include "passes/data_parallel/row_makers.h"
#include "passes/data_parallel/unfolded.h"

namespace graphmill::parallel {
namespace {

using Values = std::unordered_set<const Value*>;

// 0 if the shape is not constant.
int64_t elements_in(const Value& value) {
  return element_count(value.type().constant_shape().value_or(Shape{0}));
}

bool only_copies(const Node& node) {
  return node.op().is_view || node.is(ops::cast) || node.is(ops::unfolded);
}

const Value& origin_of(const Value& value) {
  const Value* origin = &value;
  while (only_copies(origin->producer())) origin = &origin->producer().input(0);
  return *origin;
}

// The number that a scalar would have been folded to.
std::optional<double> number_in(const Value& value, int depth = 0) {
  constexpr int longest_formula = 6;
  const Value& origin = origin_of(value);
  const Node& node = origin.producer();
  if (depth == longest_formula || (!node.is(ops::mul) && !node.is(ops::div))) return scalar_of(origin);
  const std::optional<double> left = number_in(node.input(0), depth + 1);
  const std::optional<double> right = left ? number_in(node.input(1), depth + 1) : std::nullopt;
  if (!right) return std::nullopt;
  return node.is(ops::mul) ? *left * *right : *left / *right;
}

// The number that a constant of several elements holds in all of them.
std::optional<double> filling_of(const Value& value) {
  const Tensor* tensor = origin_of(value).constant();
  if (tensor == nullptr || tensor->size() < 2) return std::nullopt;
  for (int64_t index = 1; index < tensor->size(); ++index) {
    if (tensor->double_at(index) != tensor->double_at(0)) return std::nullopt;
  }
  return tensor->double_at(0);
}

// A constant input of a node.
struct Operand {
  const Node* node;
  int index;
  double number;

  bool divides() const { return node->is(ops::div) && index == 1; }
  // What the node's result is divided by on its account.
  double divisor() const { return divides() ? number : 1 / std::abs(number); }
};

std::vector<Operand> constant_operands(const Node& node) {
  std::vector<Operand> operands;
  for (int index = 0; index < node.input_count(); ++index) {
    if (const std::optional<double> number = number_in(node.input(index)))
      operands.push_back({&node, index, *number});
  }
  return operands;
}

bool scales(const Node& node) {
  return (node.is(ops::mul) || node.is(ops::div)) && is_float(node.output().type().element);
}

// Of a Reduce, or of the sum whose gradient a node spreads.
struct Terms {
  // For one element of the sum.
  int64_t each;
  int64_t all;
};

Terms terms_of(const Node& node) {
  const auto [sums, all] = std::minmax({elements_in(node.input(0)), elements_in(node.output())});
  return {all / std::max<int64_t>(sums, 1), all};
}

// Whether the node is the gradient of a mean, and so divides what has just been spread by the number of
// copies.
bool divides_spread(const Node& node) {
  if (!node.is(ops::div)) return false;
  const Node& spread = origin_of(node.input(0)).producer();
  return is_spread(spread) && number_in(node.input(1)) == static_cast<double>(terms_of(spread).each);
}

// The constants that scale one sum over the batch, or its gradient.
struct Scaling {
  void add(const Node& node) { std::ranges::copy(constant_operands(node), std::back_inserter(operands)); }

  std::vector<Operand> operands;
  // Whether it is also divided by something that the step computes, such as the sum of the examples' weights.
  bool has_other_divisor = false;
  // Whether a factor comes from another graph, whose constants cannot be seen.
  bool has_hidden_factor = false;
};

class CountFinder {
 public:
  CountFinder(GraphPlan& plan, const BatchSize& batch, bool is_subgraph, Doubts& doubts)
      : plan_(plan), batch_(batch), is_subgraph_(is_subgraph), doubts_(doubts) {}

  void run(const Graph& graph) {
    for (const Node* node : graph.ordered_nodes()) {
      if (node->output_count() == 0) continue;
      const Kind kind = kind_of(node->output());
      const bool is_averaged =
          std::ranges::any_of(node->inputs(), [&](const Value* input) { return averaged_.contains(input); });
      if (is_averaged && (kind == Kind::rows || kind == Kind::term)) averaged_.insert(&node->output());
      const bool is_undivided =
          std::ranges::any_of(node->inputs(), [&](const Value* input) { return undivided_.contains(input); });
      if (is_undivided && kind == Kind::rows) undivided_.insert(&node->output());
      if (is_undivided && kind == Kind::rows && scales(*node) && !divides_spread(*node)) {
        visit_undivided(*node);
      } else if (kind == Kind::rows && !reads(*node, Kind::rows, plan_) && is_spread(*node)) {
        visit_spread(*node);
      } else if (kind == Kind::rows && scales(*node) && !is_averaged) {
        visit_scaled_rows(*node);
      } else if (kind == Kind::whole && scales(*node)) {
        visit_scaled_sum(*node);
      } else if (kind == Kind::whole && node->is(ops::add) && is_one_number(node->output())) {
        visit_addition(*node);
      }
    }
    for (const auto& [sum, factor] : factors_of_sums_) doubt(factor);
    pair_counters_with_totals();
  }

 private:
  Kind kind_of(const Value& value) const { return plan_.facts.at(&value).kind; }

  bool may_be_count(double number) const {
    const double rounded = std::round(number);
    return rounded >= 1 && rounded <= 0x1p31 && std::abs(number - rounded) <= 1e-6 * rounded &&
           batch_.may_be_on(static_cast<int64_t>(rounded));
  }

  void mark_as_count(const Operand& operand) {
    std::vector<Exchange>& inputs = plan_.nodes[operand.node->id()].inputs;
    inputs.resize(operand.node->input_count());
    inputs[operand.index] = Exchange::count;
  }

  static std::string describe_doubt(const Operand& operand) {
    return fmt::format("the constant {:g} of {} may or may not stand for that size", operand.number,
                       describe(*operand.node));
  }

  void doubt(std::string problem) {
    if (doubts_.problem.empty()) doubts_.problem = std::move(problem);
  }
  void doubt(const Operand& operand) { doubt(describe_doubt(operand)); }

  // A sum that is divided by the number of its terms, or of the examples, is a mean. Says whether it is one.
  bool mark_mean(const Scaling& scaling, Terms terms) {
    for (const int64_t count : {terms.each, terms.all, *batch_.fixed}) {
      const auto mean = std::ranges::find_if(scaling.operands, [&](const Operand& operand) {
        return operand.divides() && operand.number == static_cast<double>(count);
      });
      if (mean == scaling.operands.end()) continue;
      mark_as_count(*mean);
      return true;
    }
    return false;
  }

  // The same, but it also judges the other factors. Those of a mean are weights.
  bool settle(const Scaling& scaling, Terms terms) {
    if (mark_mean(scaling, terms)) return true;
    for (const Operand& operand : scaling.operands) {
      if (may_be_count(operand.divisor()) && (operand.divides() || !scaling.has_other_divisor))
        doubt(operand);
    }
    return scaling.has_other_divisor;
  }

  // Goes back through the whole values that a gradient comes from.
  void add_earlier_factors(const Value& gradient, Scaling& scaling) const {
    std::vector<const Value*> waiting = {&gradient};
    Values seen;
    while (!waiting.empty()) {
      const Value* value = waiting.back();
      waiting.pop_back();
      const Node& node = value->producer();
      if (kind_of(*value) != Kind::whole || averaged_.contains(value) || !seen.insert(value).second) continue;
      // A mean that comes earlier is over other axes.
      if (scales(node) && !divides_spread(node)) scaling.add(node);
      if (is_one_number(*value) && (is_structured(node) || (is_subgraph_ && node.is(ops::input))))
        scaling.has_hidden_factor = true;
      if (node.is(ops::div)) {
        scaling.has_other_divisor = scaling.has_other_divisor || !number_in(node.input(1));
        waiting.push_back(&node.input(0));
      } else if (is_spread(node)) {
        waiting.push_back(&node.input(0));
      } else if (only_copies(node) || node.op().is_elementwise) {
        std::ranges::copy(node.inputs(), std::back_inserter(waiting));
      }
    }
  }

  // The gradient of a mean is divided after it is spread, and that of a sum over a count before.
  void visit_spread(const Node& spread) {
    doubts_.knows_reduction = true;
    Scaling scaling;
    // Equal spreads have been merged, so each reader may belong to another sum.
    std::vector<const Value*> waiting = {&spread.output()};
    add_earlier_factors(spread.input(0), scaling);
    if (const std::optional<double> seed = scalar_of(origin_of(spread.input(0))))
      scaling.operands.push_back({&spread, 0, *seed});
    while (!waiting.empty()) {
      const Value* value = waiting.back();
      waiting.pop_back();
      for (const Use& use : value->uses()) {
        if (use.node->output_count() == 0) continue;
        if (only_copies(*use.node)) {
          waiting.push_back(&use.node->output());
          continue;
        }
        visit_spread_reader(*use.node, scaling, terms_of(spread));
      }
    }
  }

  void visit_spread_reader(const Node& reader, const Scaling& earlier, Terms terms) {
    // The divisor nearest to the rows is the mean's.
    Scaling scaling = earlier;
    if (scales(reader)) {
      const std::vector<Operand> nearest = constant_operands(reader);
      scaling.operands.insert(scaling.operands.begin(), nearest.begin(), nearest.end());
    }
    if (reader.is(ops::div) && is_one_number(reader.input(1)) && !number_in(reader.input(1)))
      scaling.has_other_divisor = true;
    settled_.insert(&reader);
    const bool is_mean = settle(scaling, terms);
    (is_mean ? averaged_ : undivided_).insert(&reader.output());
    if (is_mean || !scaling.has_hidden_factor) return;
    doubt(fmt::format(
        "the gradient that {} reads may or may not have been divided by that size in another branch or loop",
        describe(reader)));
  }

  // The factor may be a mean's, as in sum(sum(x / 32, axis=1)), or any layer's. Before an update it is the
  // rate.
  void visit_undivided(const Node& node) {
    const Node* reader = node.output().sole_consumer();
    if (reader != nullptr && reader->op().is_update) return;
    for (const Operand& operand : constant_operands(node)) {
      if (may_be_count(operand.divisor())) doubt(operand);
    }
  }

  // A gradient may also reach the rows by broadcasting, or have been folded before the graph was saved.
  void visit_scaled_rows(const Node& node) {
    if (settled_.contains(&node)) return;
    const int64_t elements = elements_in(node.output());
    for (int index = 0; index < 2; ++index) {
      const Value& factor = node.input(index);
      if (kind_of(factor) != Kind::whole) continue;
      if (const std::optional<double> number = scalar_of(origin_of(factor))) {
        visit_constant_factor({&node, index, *number});
      } else if (const std::optional<double> filling = filling_of(factor)) {
        const Operand seed{&node, index, *filling};
        if (!batch_.is_absent_from(factor.type()) && looks_like_mean(seed)) doubt(seed);
      } else if (node.is(ops::mul) && is_one_number(factor)) {
        Scaling scaling;
        add_earlier_factors(factor, scaling);
        if (!settle(scaling, {elements, elements})) continue;
        doubts_.knows_reduction = true;
        averaged_.insert(&node.output());
      }
    }
  }

  // The gradient of a square brings a factor of 2.
  bool looks_like_mean(const Operand& operand) const {
    return operand.divisor() > 1 && may_be_count(2 * operand.divisor());
  }

  // As in sum(x / 32), whose gradient is taken for a mean's.
  void visit_constant_factor(const Operand& operand) {
    const Node* sum = sole_consumer_if(operand.node->output(), ops::reduce);
    const Fact* fact = sum != nullptr ? &plan_.facts.at(&sum->output()) : nullptr;
    if (fact != nullptr && fact->kind == Kind::term && !fact->is_mean) {
      settle({{operand}}, terms_of(*sum));
    } else if (looks_like_mean(operand)) {
      doubts_.folded_mean = describe_doubt(operand);
    }
  }

  // The node that sums over the batch, if the value is a multiple of such a sum and no mean yet.
  const Node* sum_behind(const Value& multiple) const {
    std::vector<const Value*> waiting = {&multiple};
    Values seen;
    while (!waiting.empty()) {
      const Value* value = waiting.back();
      waiting.pop_back();
      const Fact& fact = plan_.facts.at(value);
      const bool may_be_sum = (fact.kind == Kind::whole || fact.kind == Kind::term) && !fact.is_mean;
      if (!may_be_sum || averaged_.contains(value) || !seen.insert(value).second) continue;
      const Node& node = value->producer();
      if (fact.kind == Kind::term && reads(node, Kind::rows, plan_)) return &node;
      if (node.is(ops::add) || node.is(ops::sub) || (scales(node) && !constant_operands(node).empty())) {
        waiting.insert(waiting.end(), node.inputs().begin(), node.inputs().end());
      } else if (only_copies(node) || node.is(ops::reduce) || node.is(ops::neg)) {
        waiting.push_back(&node.input(0));
      }
    }
    return nullptr;
  }

  // Optimisers multiply whole gradients by all kinds of constants, so only a single sum's factors are in
  // doubt.
  void visit_scaled_sum(const Node& node) {
    const std::vector<Operand> operands = constant_operands(node);
    const bool divides = node.is(ops::div) && (operands.empty() || operands.front().divides());
    if (!divides && (operands.size() != 1 || !is_one_number(node.output()))) return;
    const Node* sum = sum_behind(node.input(divides ? 0 : 1 - operands.front().index));
    if (sum == nullptr) return;
    const bool is_mean = operands.empty() || (sum->is(ops::reduce) && mark_mean({operands}, terms_of(*sum)));
    if (is_mean) {
      averaged_.insert(&node.output());
      std::erase_if(factors_of_sums_, [&](const auto& entry) { return entry.first == sum; });
    } else if (may_be_count(operands.front().divisor())) {
      factors_of_sums_.emplace_back(sum, operands.front());
    }
  }

  // Notes what is added to a variable.
  void visit_addition(const Node& node) {
    const auto is_variable = [&](int index) {
      return origin_of(node.input(index)).producer().is(ops::read_variable);
    };
    const auto assigns = [](const Use& use) { return use.node->is(ops::assign_variable); };
    if (is_variable(0) == is_variable(1) || std::ranges::none_of(node.output().uses(), assigns)) return;
    const int index = is_variable(0) ? 1 : 0;
    if (const std::optional<double> number = number_in(node.input(index))) {
      if (may_be_count(*number)) counters_.push_back({&node, index, *number});
    } else if (const Node* sum = sum_behind(node.input(index)); sum != nullptr && sum->is(ops::reduce)) {
      summed_totals_.push_back(static_cast<double>(terms_of(*sum).each));
    } else {
      const Node* product = &origin_of(node.input(index)).producer();
      if (product->is(ops::reduce)) product = &origin_of(product->input(0)).producer();
      if (product->is(ops::mul))
        std::ranges::copy(constant_operands(*product), std::back_inserter(weighted_totals_));
    }
  }

  // A metric adds the number of examples to one variable. To another it adds a sum of as many terms, or a
  // mean times that number.
  void pair_counters_with_totals() {
    for (const Operand& counter : counters_) {
      if (const auto total = std::ranges::find(summed_totals_, counter.number);
          total != summed_totals_.end()) {
        summed_totals_.erase(total);
      } else if (const auto weight = std::ranges::find(weighted_totals_, counter.number, &Operand::number);
                 weight != weighted_totals_.end()) {
        mark_as_count(*weight);
        weighted_totals_.erase(weight);
      } else {
        doubt(counter);
      }
      mark_as_count(counter);
    }
  }

  GraphPlan& plan_;
  const BatchSize& batch_;
  bool is_subgraph_;
  Doubts& doubts_;
  // Rows and sums that have a mean's divisor in them already.
  Values averaged_;
  // The rows of the gradient of a sum that is no mean.
  Values undivided_;
  std::unordered_set<const Node*> settled_;
  // Those that may be counts, of sums that have not turned out to be means.
  std::vector<std::pair<const Node*, Operand>> factors_of_sums_;
  std::vector<Operand> counters_;
  // The number of terms of each.
  std::vector<double> summed_totals_;
  std::vector<Operand> weighted_totals_;
};

}  // namespace

void Doubts::require_none() const {
  const std::string& reason = problem.empty() && !knows_reduction ? folded_mean : problem;
  if (reason.empty()) return;
  fail(ErrorKind::unsupported,
       "the batch's size is fixed in the graph, and {}; export the step with an open batch size", reason);
}

void find_counts(const Graph& graph, GraphPlan& plan, const BatchSize& batch, bool is_subgraph,
                 Doubts& doubts) {
  CountFinder(plan, batch, is_subgraph, doubts).run(graph);
}

}  // namespace graphmill::parallel
