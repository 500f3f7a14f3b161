// Follows constants and the divisors of means through the step, in the order of the nodes. What a mean's
// divisor has met may hold any constant, since the batch's size is accounted for. Nothing else may.
#include "passes/data_parallel/counts.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

#include "ops/control/branching.h"
#include "ops/control/control_flow.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/fused.h"
#include "ops/elementwise/unary.h"
#include "ops/reduction/reduction.h"
#include "ops/shape/movement.h"
#include "ops/state/optimiser.h"
#include "passes/common/matching.h"
#include "passes/data_parallel/counters.h"
#include "passes/data_parallel/row_makers.h"
#include "passes/data_parallel/unfolded.h"

namespace graphmill::parallel {
namespace {

// A division by a size that is a constant.
struct Division {
  const Node* node;
  NodePlan* plan;
  const Node* constant;

  bool operator==(const Division& other) const = default;
};

// How far the divisor of a mean has come on its way to the variables.
enum class Averaged : std::uint8_t { no, before_rows, yes };

// What a value is a multiple of. Constants are given by their nodes.
struct Scale {
  // Whether it is computed from constants alone.
  bool is_constant = false;
  // The constant of one element that it is a copy of, and whether the model took that from a shape.
  const Node* scalar = nullptr;
  bool is_size = false;
  // A constant that has met no example yet.
  const Node* factor = nullptr;
  // The same, but in arithmetic on single numbers, as that on a loss is.
  const Node* weight = nullptr;
  // A constant that has met the examples outside any mean.
  const Node* suspect = nullptr;
  // The node of a sum over the batch that is not yet divided by a count.
  const Node* sum = nullptr;
  Averaged averaged = Averaged::no;
  // Whether it is a mean's shows only once it meets the examples.
  std::optional<Division> division;

  double number() const { return scalar != nullptr ? *scalar_of(scalar->output()) : 0; }
  bool operator==(const Scale& other) const = default;
};

using Scales = std::vector<Scale>;

// Of a value that has both in it.
Scale joined(Scale first, const Scale& second) {
  for (const auto field : {&Scale::factor, &Scale::weight, &Scale::suspect, &Scale::sum}) {
    if (first.*field == nullptr) first.*field = second.*field;
  }
  if (!first.division) first.division = second.division;
  first.is_constant = first.is_constant && second.is_constant;
  first.scalar = nullptr;
  first.is_size = false;
  first.averaged = std::max(first.averaged, second.averaged);
  return first;
}

// Masks and signs scale nothing, and neither do the marks of invalid elements.
Scale scale_of_constant(const Node& node) {
  const Tensor& tensor = *node.output().constant();
  if (!is_float(tensor.type)) return {.is_constant = true};
  const bool scales = std::ranges::any_of(std::views::iota(int64_t{0}, tensor.size()), [&](int64_t index) {
    const double size = std::abs(tensor.double_at(index));
    return size != 0 && size != 1 && std::isfinite(size);
  });
  const Node* scalar = tensor.size() == 1 ? &node : nullptr;
  return {.is_constant = true,
          .scalar = scalar,
          .factor = scales ? &node : nullptr,
          .weight = scales ? scalar : nullptr};
}

// Whether each element is one of the operands', as with Max.
bool bounds(const Node& node) {
  return node.op().is_elementwise && node.op().copied_inputs == all_inputs;
}

// Whether the node's output has elements of several inputs side by side, as with Concat and Where.
bool interleaves(const Node& node) {
  return std::popcount(node.op().copied_inputs) > 1 && !bounds(node);
}

bool divides_by_root(const Node& division) {
  return origin_of(division.input(1)).producer().is(ops::sqrt);
}

bool is_sum_of_squares(const Value& value) {
  const Node* sum = producer_if(origin_of(value), ops::reduce);
  const Node* square = sum != nullptr ? producer_if(sum->input(0), ops::mul) : nullptr;
  return square != nullptr && &square->input(0) == &square->input(1);
}

// Whether the node's result goes straight into a variable, as a gradient times the rate does.
bool is_step(const Node& node) {
  return std::ranges::all_of(node.output().uses(), [&](const Use& use) {
    const Node& reader = *use.node;
    if (only_copies(reader) || reader.is(ops::neg)) return is_step(reader);
    // What is added to a single number is a metric's total.
    return reader.is(ops::scatter_variable) ||
           (accumulates(reader) && (reader.is(ops::sub) || !is_one_number(reader.output())));
  });
}

// Whether its place shows what the constant at that input is for.
bool is_explained(const Node& node, const Scales& inputs, int index) {
  if (inputs[index].scalar == nullptr) return false;
  if (adds(node) || bounds(node) || (node.is(ops::pow) && index == 1)) return true;
  const double number = inputs[index].number();
  if (node.is(ops::div)) {
    // The gradient of a mean over any axis, the 2 in that of a mean square, or the half in that of a root.
    const Node& spread = origin_of(node.input(0)).producer();
    return index == 1 ? is_spread(spread) && number == terms_of(spread)
                      : (number == 2 && inputs[1].sum != nullptr) || (number == 0.5 && divides_by_root(node));
  }
  if (!node.is(ops::mul)) return false;
  if (is_step(node)) return true;
  // The gradient of a square.
  if (number == 2) return !is_one_number(node.output()) && inputs[1 - index].sum == nullptr;
  // The gradient of a root, or L2Loss.
  const Node* quotient = sole_consumer_if(node.output(), ops::div);
  const bool is_root = index == 1 && quotient != nullptr && divides_by_root(*quotient);
  return number == 0.5 && (is_root || is_sum_of_squares(node.input(1 - index)));
}

// Whether a multiple of a sum gives a multiple of it.
bool keeps_sum(const Node& node, const Scales& inputs) {
  if (node.is(ops::mul)) return inputs[0].sum == nullptr || inputs[1].sum == nullptr;
  if (adds(node)) return !accumulates(node);
  const Op& op = node.op();
  return !op.is_elementwise || only_copies(node) || op.copied_inputs != 0 || op.linear_inputs != 0 ||
         node.is(ops::div);
}

// What holds for all graphs of the step.
struct Search {
  const BatchSize& batch;
  std::vector<Division> divisions;
  // The first constant to refuse. A loop's first rounds may find one wrongly.
  const Node* refused = nullptr;
};

class CountFinder {
 public:
  CountFinder(const Graph& graph, GraphPlan& plan, Search& search)
      : graph_(graph), plan_(plan), search_(search), totals_(find_metrics(graph, plan, search.batch)) {}

  // Gives the scales of the outputs.
  Scales run(const Scales& arguments) {
    for (size_t index = 0; index < arguments.size(); ++index)
      scales_[&graph_.inputs()[index]->output()] = arguments[index];
    for (const Node* node : graph_.ordered_nodes()) {
      if (!node->is(ops::input) && !node->is(ops::output)) visit(*node);
    }
    Scales results;
    for (const Node* output : graph_.outputs()) results.push_back(scales_[&output->input(0)]);
    return results;
  }

 private:
  const Fact& fact_of(const Value& value) const { return plan_.facts.at(&value); }

  void refuse(const Node* constant) {
    if (search_.refused == nullptr) search_.refused = constant;
  }

  void visit(const Node& node) {
    if (node.is(ops::fused)) {
      fail(ErrorKind::unsupported,
           "the batch's size is fixed in the graph, and may be folded into the constants of {}; train the "
           "model as it was before `graphmill opt`, or leave the batch size open",
           describe(node));
    }
    Scales inputs;
    for (const Value* input : node.inputs()) inputs.push_back(scales_[input]);
    if (is_structured(node)) {
      const Scales results =
          node.is(ops::while_loop) ? through_loop(node, inputs) : through_branches(node, inputs);
      for (int index = 0; index < std::ssize(results); ++index) scales_[&node.output(index)] = results[index];
      return;
    }
    const Scale scale =
        node.output().constant() != nullptr ? scale_of_constant(node) : scale_at(node, inputs);
    if (node.op().is_update) refuse(scale.suspect);
    // Handles and the flags of effects stand for what a sequence holds.
    const bool holds_all = node.op().has_effects || node.output().type().element == ElementType::handle;
    for (int index = 0; index < node.output_count(); ++index) {
      const Value& output = node.output(index);
      const bool has_scale =
          holds_all || is_float(output.type().element) || fact_of(output).kind == Kind::term;
      if (has_scale && !node.op().is_update) scales_[&output] = scale;
    }
  }

  Scales through(const Node& node, size_t graph, const Scales& arguments) {
    return CountFinder(*subgraphs_of(node)[graph], plan_.nodes[node.id()].graphs[graph], search_)
        .run(arguments);
  }

  Scales through_branches(const Node& node, const Scales& inputs) {
    const Scales arguments(inputs.begin() + 1, inputs.end());
    Scales results = through(node, 0, arguments);
    for (size_t graph = 1; graph < subgraphs_of(node).size(); ++graph)
      std::ranges::transform(results, through(node, graph, arguments), results.begin(), joined);
    return results;
  }

  // A gradient that starts as zeros turns out to be a mean's only in a later round. The search then starts
  // anew.
  Scales through_loop(const Node& node, Scales first) {
    const Node* refused = search_.refused;
    Scales arguments = first;
    while (true) {
      search_.refused = refused;
      const Scales results = through(node, 1, arguments);
      Scales next = arguments;
      bool starts_anew = false;
      for (size_t index = 0; index < results.size(); ++index) {
        next[index] = joined(arguments[index], results[index]);
        starts_anew = starts_anew || next[index].averaged != first[index].averaged;
        first[index].averaged = next[index].averaged;
      }
      if (next == arguments) return {next.begin(), next.begin() + std::ssize(results)};
      arguments = starts_anew ? first : next;
    }
  }

  Scale scale_at(const Node& node, Scales inputs) {
    if (only_copies(node) && fact_of(node.input(0)).kind != Kind::size) {
      inputs[0].is_size = inputs[0].is_size || node.is(ops::unfolded_size);
      return inputs[0];
    }
    if (node.is(ops::div)) divide_by_count(node, inputs);
    for (int index = 0; index < node.input_count(); ++index) {
      if (is_explained(node, inputs, index)) inputs[index] = {.is_constant = true};
    }
    Scale scale = combined(node, inputs);
    const Fact& fact = fact_of(node.output());
    const bool reads_rows = reads(node, Kind::rows, plan_);
    if (reads_rows || fact.kind == Kind::rows) meet_rows(node, scale);
    if (fact.kind == Kind::term && (reads_rows || reads(node, Kind::size, plan_))) scale.sum = &node;
    if (reads_rows && node.is(ops::reduce) &&
        (fact.is_mean || fact.kind == Kind::whole || totals_.contains(&node)))
      scale.suspect = nullptr;
    if (fact.is_mean || scale.averaged != Averaged::no) scale.sum = nullptr;
    return scale;
  }

  Scale combined(const Node& node, Scales inputs) {
    const bool joins = adds(node) || interleaves(node) || node.op().is_update;
    const bool is_averaged =
        std::ranges::any_of(inputs, [](const Scale& input) { return input.averaged != Averaged::no; });
    const bool has_sum = std::ranges::any_of(inputs, [](const Scale& input) { return input.sum != nullptr; });
    Scale scale{.is_constant = !inputs.empty()};
    for (int index = 0; index < node.input_count(); ++index) {
      Scale& input = inputs[index];
      // Shapes and axes are no part of the value.
      if (!node.has_input(index) || (index > 0 && is_integer(node.input(index).type().element))) continue;
      if (has_sum && input.is_constant && !joins) refuse(input.factor);
      if (is_averaged && !joins && input.averaged == Averaged::no) input.factor = input.suspect = nullptr;
      if (input.is_constant && !is_one_number(node.output()) &&
          !std::ranges::all_of(inputs, &Scale::is_constant) && !is_spread(node))
        input.weight = nullptr;
      scale = joined(scale, input);
    }
    if (scale.averaged == Averaged::yes) scale.weight = nullptr;
    if (!keeps_sum(node, inputs)) scale.sum = nullptr;
    return scale;
  }

  // If the node divides by a count, takes the divisor out of `inputs` and notes its effect on the dividend.
  void divide_by_count(const Node& node, Scales& inputs) {
    Scale& dividend = inputs[0];
    Scale& divisor = inputs[1];
    if (divisor.sum == nullptr) {
      if (!is_multiple_of_batch(divisor.number(), search_.batch)) return;
      const Division division{.node = &node, .plan = &plan_.nodes[node.id()], .constant = divisor.scalar};
      if (const Node* sum = sum_divided_by(node, dividend)) {
        // Only the gradient of a Mean has a plain number for its count.
        const bool is_gradient = is_spread(*sum) && divisor.number() == terms_of(*sum);
        if (!is_gradient && !(divisor.is_size && is_count_of(*sum, divisor.number()))) return;
        mark_as_count(node, 1, *division.plan);
      } else if (divisor.is_size && !reads(node, Kind::rows, plan_) && dividend.averaged == Averaged::no) {
        search_.divisions.push_back(division);
        dividend.division = division;
      } else {
        return;
      }
    } else if (is_explained(node, inputs, 0)) {
      dividend = {};
    }
    // A sum over its count is a mean like any other, which may meet the examples again.
    if (dividend.sum == nullptr) dividend.averaged = std::max(dividend.averaged, Averaged::before_rows);
    dividend.sum = dividend.suspect = nullptr;
    divisor = {.is_constant = divisor.is_constant};
  }

  // The sum over the batch right before or after a Div, or the node that spreads the gradient of one.
  const Node* sum_divided_by(const Node& node, const Scale& dividend) const {
    if (dividend.sum != nullptr) return dividend.sum;
    const Node& spread = origin_of(node.input(0)).producer();
    if (is_spread(spread) && starts_rows(spread)) return &spread;
    const Node* sum = sole_consumer_if(node.output(), ops::reduce);
    return sum != nullptr && fact_of(sum->output()).kind == Kind::term && !fact_of(sum->output()).is_mean
               ? sum
               : nullptr;
  }

  bool starts_rows(const Node& node) const {
    return fact_of(node.output()).kind == Kind::rows && !reads(node, Kind::rows, plan_);
  }

  // Whether a size is that of the batch, or of the elements that the node sums or gives a gradient to.
  bool is_count_of(const Node& node, double size) const {
    const auto has_as_many = [&](const Value* value) {
      const std::optional<Shape> shape = value != nullptr ? value->type().constant_shape() : std::nullopt;
      return shape && static_cast<double>(element_count(*shape)) == size;
    };
    return size == static_cast<double>(*search_.batch.fixed) || has_as_many(&node.output()) ||
           has_as_many(node.inputs().front()) ||
           ((node.is(ops::reduce) || is_spread(node)) && size == terms_of(node));
  }

  void meet_rows(const Node& node, Scale& scale) {
    const bool spreads = is_spread(node) && starts_rows(node);
    // A layer's weights may be divided by a size too, but they are neither spread nor one number.
    const bool is_gradient =
        spreads || (node.is(ops::mul) && (is_one_number(node.input(0)) || is_one_number(node.input(1))));
    if (scale.division && is_gradient && is_count_of(node, *scalar_of(scale.division->constant->output())))
      mark_as_count(*scale.division->node, 1, *scale.division->plan);
    if (spreads || scale.averaged == Averaged::before_rows) refuse(scale.weight);
    if (scale.suspect == nullptr && (scale.averaged == Averaged::no || adds(node)))
      scale.suspect = scale.factor;
    // No gradient has a bias added to it, so the constants so far are a layer's. Its gradient meets them
    // again.
    if (adds(node) && (is_variable(node.input(0)) || is_variable(node.input(1)))) scale.suspect = nullptr;
    scale = {.suspect = scale.suspect,
             .averaged = scale.averaged == Averaged::no ? Averaged::no : Averaged::yes};
  }

  const Graph& graph_;
  GraphPlan& plan_;
  Search& search_;
  // The sums that metrics keep a count of.
  std::unordered_set<const Node*> totals_;
  std::unordered_map<const Value*, Scale> scales_;
};

}  // namespace

void find_counts(const Graph& graph, GraphPlan& plan, const BatchSize& batch) {
  Search search{.batch = batch};
  const Scales results = CountFinder(graph, plan, search).run({});
  if (search.refused != nullptr) refuse_constant(*search.refused);
  for (size_t index = 0; index < results.size(); ++index) {
    const Kind kind = plan.facts.at(&graph.outputs()[index]->input(0)).kind;
    const bool is_shared = kind == Kind::whole || kind == Kind::term;
    if (is_shared && results[index].suspect != nullptr) refuse_constant(*results[index].suspect);
  }
  for (const Division& division : search.divisions) {
    const std::vector<Exchange>& inputs = division.plan->inputs;
    if (inputs.empty() || inputs[1] != Exchange::count) refuse_constant(*division.constant);
  }
}

}  // namespace graphmill::parallel
