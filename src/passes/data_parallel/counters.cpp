#include "passes/data_parallel/counters.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "ops/elementwise/binary.h"
#include "ops/reduction/reduction.h"
#include "ops/state/variables.h"
#include "passes/common/matching.h"

namespace graphmill::parallel {
namespace {

// A constant input of a node.
struct Operand {
  const Node* node;
  int index;
  double number;
};

std::optional<Operand> operand_at(const Node& node, int index) {
  const std::optional<double> number = scalar_of(origin_of(node.input(index)));
  if (!number) return std::nullopt;
  return Operand{.node = &node, .index = index, .number = *number};
}

// What the step adds to variables that hold one number.
struct Increments {
  std::vector<Operand> counts;
  std::vector<const Node*> sums;
  std::vector<Operand> factors;
};

Increments increments_in(const Graph& graph, const GraphPlan& plan, const BatchSize& batch) {
  Increments found;
  for (const Node* node : graph.ordered_nodes()) {
    if (!node->is(ops::add) || !accumulates(*node) || !is_one_number(node->output())) continue;
    if (is_variable(node->input(0)) == is_variable(node->input(1))) continue;
    const int index = is_variable(node->input(0)) ? 1 : 0;
    const Node* added = &origin_of(node->input(index)).producer();
    if (const std::optional<Operand> count = operand_at(*node, index)) {
      if (is_multiple_of_batch(count->number, batch)) found.counts.push_back(*count);
    } else if (added->is(ops::reduce) && reads(*added, Kind::rows, plan)) {
      const Fact& fact = plan.facts.at(&added->output());
      if (fact.kind == Kind::term && !fact.is_mean) found.sums.push_back(added);
    } else {
      if (added->is(ops::reduce)) added = &origin_of(added->input(0)).producer();
      if (!added->is(ops::mul)) continue;
      for (const int side : {0, 1}) {
        if (const std::optional<Operand> factor = operand_at(*added, side)) found.factors.push_back(*factor);
      }
    }
  }
  return found;
}

}  // namespace

bool only_copies(const Node& node) {
  return node.op().is_view || (keeps_numbers(node) && node.input_count() == 1);
}

const Value& origin_of(const Value& value) {
  const Value* origin = &value;
  while (only_copies(origin->producer())) origin = &origin->producer().input(0);
  return *origin;
}

bool is_variable(const Value& value) {
  return origin_of(value).producer().is(ops::read_variable);
}

bool adds(const Node& node) {
  return node.op().is_elementwise && node.op().linear_inputs == all_inputs;
}

bool accumulates(const Node& node) {
  const auto assigns = [](const Use& use) { return use.node->op().is_assignment; };
  return adds(node) && std::ranges::any_of(node.output().uses(), assigns);
}

double terms_of(const Node& node) {
  const auto elements_in = [](const Value& value) {
    return static_cast<double>(element_count(value.type().constant_shape().value_or(Shape{0})));
  };
  const auto [sums, terms] = std::minmax({elements_in(node.input(0)), elements_in(node.output())});
  return sums > 0 ? terms / sums : 0;
}

bool is_multiple_of_batch(double number, const BatchSize& batch) {
  return number > 0 && std::fmod(number, static_cast<double>(*batch.fixed)) == 0;
}

void mark_as_count(const Node& node, int index, NodePlan& plan) {
  plan.inputs.resize(node.input_count());
  plan.inputs[index] = Exchange::count;
}

void refuse_constant(const Node& constant) {
  const std::optional<double> number = scalar_of(constant.output());
  fail(ErrorKind::unsupported,
       "the batch's size is fixed in the graph, and the constant {}of {} may or may not have been computed "
       "from that size; leave the batch size open, or average with reduce_mean or a size from tf.shape and "
       "keep other factors in variables",
       number ? fmt::format("{:g} ", *number) : "", describe(constant));
}

std::unordered_set<const Node*> find_metrics(const Graph& graph, GraphPlan& plan, const BatchSize& batch) {
  auto [counts, sums, factors] = increments_in(graph, plan, batch);
  const auto mark = [&](const Operand& operand) {
    mark_as_count(*operand.node, operand.index, plan.nodes[operand.node->id()]);
  };
  std::unordered_set<const Node*> totals;
  for (const Operand& count : counts) {
    const auto sum = std::ranges::find(sums, count.number, [](const Node* node) { return terms_of(*node); });
    const auto factor = std::ranges::find(factors, count.number, &Operand::number);
    if (sum != sums.end()) {
      totals.insert(*sum);
      sums.erase(sum);
    } else if (factor != factors.end()) {
      mark(*factor);
      factors.erase(factor);
    } else {
      refuse_constant(origin_of(count.node->input(count.index)).producer());
    }
    mark(count);
  }
  return totals;
}

}  // namespace graphmill::parallel
