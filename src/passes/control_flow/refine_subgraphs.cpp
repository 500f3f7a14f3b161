// Fits an If, a Case or a While to its surroundings. Each rewrite removes the node, shortens its lists of
// inputs and outputs, or tells its graphs more, so they come to an end.
#include <algorithm>

#include "ops/control/branching.h"
#include "ops/control/control_flow.h"
#include "passes/common/splice.h"
#include "passes/control_flow/specialise.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

using Positions = std::vector<int>;

bool is_used(const Value* value) {
  return !value->uses().empty();
}

// What came before the node still comes before what follows it, through the effects that take its place.
void pass_order_on(const Node& node, Splice& splice) {
  for (Node* copy : splice.copies()) {
    if (!copy->op().has_effects) continue;
    for (Node* before : node.control_inputs()) splice.add_control_edge(*before, *copy);
    for (Node* after : node.control_outputs()) splice.add_control_edge(*copy, *after);
  }
  for (Node* before : node.control_inputs()) {
    for (Node* after : node.control_outputs()) splice.add_control_edge(*before, *after);
  }
}

bool drop_if_unused(Node& node, Rewriter& rewriter) {
  if (node.is_target || std::ranges::any_of(outputs_of(node), is_used) || touches_state(node)) return false;
  Splice nothing(rewriter);
  pass_order_on(node, nothing);
  rewriter.replace(node, std::vector<Value*>(node.output_count()));
  return true;
}

bool inline_chosen_branch(Node& node, Rewriter& rewriter) {
  const Tensor* selector = node.is(ops::while_loop) ? nullptr : node.input(0).constant();
  if (selector == nullptr) return false;
  const Subgraph branch = subgraphs_of(node)[chosen_branch(*selector, subgraphs_of(node).size())];
  Splice splice(rewriter);
  std::vector<Value*> results;
  try {
    results = splice.call(*branch, std::span(node.inputs()).subspan(1));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::internal) throw;
    return false;
  }
  pass_order_on(node, splice);
  rewriter.replace(node, results);
  return true;
}

// The nodes that run whatever results are wanted.
Needs needs_of_effects(const Graph& graph) {
  Needs needs(graph);
  for (const Node* node : graph.ordered_nodes()) {
    if (node->is_target || touches_state(*node)) needs.add(*node);
  }
  return needs;
}

Subgraph trimmed(const Graph& original, const Needs& needs, const Positions& parameters,
                 const Positions& results) {
  Graph graph;
  Splice splice(graph);
  for (const int index : parameters) {
    const Value& parameter = original.inputs()[index]->output();
    splice.add_parameter(parameter, parameter.type());
  }
  for (const Node* node : original.ordered_nodes()) {
    if (needs.has(*node) && !is_boundary(*node)) splice.copy(*node);
  }
  for (const int index : results) splice.add_result(*original.outputs()[index]);
  return as_subgraph(std::move(graph));
}

// `replacements` has the values for those outputs that the new node does not give.
void replace_trimmed(Node& node, std::vector<Value*> inputs, std::vector<Subgraph> graphs,
                     const Positions& results, std::vector<Value*> replacements, Rewriter& rewriter) {
  const Node& heir =
      rewriter.add(node.op(), std::move(inputs), SubgraphAttributes{std::move(graphs)}).producer();
  for (int index = 0; index < heir.output_count(); ++index)
    replacements[results[index]] = &heir.output(index);
  rewriter.replace(node, replacements);
}

bool trim_branches(Node& node, Rewriter& rewriter) {
  const std::span<const Subgraph> branches = subgraphs_of(node);
  Positions results;
  for (int index = 0; index < node.output_count(); ++index) {
    if (is_used(&node.output(index))) results.push_back(index);
  }
  // Every node has an output.
  if (results.empty()) results.push_back(0);
  std::vector<Needs> needs;
  std::vector<bool> is_read(node.input_count() - 1);
  for (const Subgraph& branch : branches) {
    Needs& needed = needs.emplace_back(needs_of_effects(*branch));
    for (const int index : results) needed.add(*branch->outputs()[index]);
    for (size_t index = 0; index < is_read.size(); ++index)
      is_read[index] = is_read[index] || needed.has(*branch->inputs()[index]);
  }
  Positions parameters;
  std::vector<Value*> inputs = {&node.input(0)};
  for (int index = 0; index < std::ssize(is_read); ++index) {
    if (!is_read[index]) continue;
    parameters.push_back(index);
    inputs.push_back(&node.input(index + 1));
  }
  if (std::ssize(inputs) == node.input_count() && std::ssize(results) == node.output_count()) return false;
  std::vector<Subgraph> graphs(branches.size());
  for (size_t index = 0; index < branches.size(); ++index)
    graphs[index] = trimmed(*branches[index], needs[index], parameters, results);
  replace_trimmed(node, inputs, graphs, results, std::vector<Value*>(node.output_count()), rewriter);
  return true;
}

// Which of a loop's inputs matter, and to which nodes.
class LoopNeeds {
 public:
  explicit LoopNeeds(const Node& loop)
      : condition(*subgraphs_of(loop)[0]),
        body(*subgraphs_of(loop)[1]),
        in_condition(needs_of_effects(condition)),
        in_body(needs_of_effects(body)),
        is_live(loop.input_count()),
        positions_(body.id_limit()) {
    in_condition.add(*condition.outputs().front());
    for (int index = 0; index < loop.input_count(); ++index) positions_[body.inputs()[index]->id()] = index;
    for (int index = 0; index < loop.input_count(); ++index) {
      const bool is_wanted = changes(index) && is_used(&loop.output(index));
      if (is_wanted || in_condition.has(*condition.inputs()[index]) || in_body.has(*body.inputs()[index]))
        keep(index);
    }
  }

  bool changes(int index) const {
    return index < std::ssize(body.outputs()) &&
           &body.outputs()[index]->input(0) != &body.inputs()[index]->output();
  }

  // With all that its next value is computed from.
  void keep(int first) {
    Positions waiting = {first};
    while (!waiting.empty()) {
      const int index = waiting.back();
      waiting.pop_back();
      is_live[index] = true;
      if (!changes(index)) continue;
      for (const Node* input : in_body.add(*body.outputs()[index]))
        waiting.push_back(positions_[input->id()]);
    }
  }

  const Graph& condition;
  const Graph& body;
  Needs in_condition;
  Needs in_body;
  std::vector<bool> is_live;

 private:
  // By node id.
  Positions positions_;
};

// A variable that the body passes through becomes a capture.
bool trim_loop(Node& loop, Rewriter& rewriter) {
  LoopNeeds needs(loop);
  const auto live_variables = [&] {
    Positions positions;
    for (int index = 0; index < loop.output_count(); ++index) {
      if (needs.is_live[index] && needs.changes(index)) positions.push_back(index);
    }
    return positions;
  };
  // Every node has an output.
  if (live_variables().empty()) needs.keep(0);
  Positions variables = live_variables();
  if (variables.empty()) variables.push_back(0);
  Positions parameters = variables;
  for (int index = 0; index < loop.input_count(); ++index) {
    if (needs.is_live[index] && !std::ranges::binary_search(variables, index)) parameters.push_back(index);
  }
  if (std::ssize(variables) == loop.output_count() && std::ssize(parameters) == loop.input_count())
    return false;

  std::vector<Value*> inputs;
  for (const int index : parameters) inputs.push_back(&loop.input(index));
  std::vector<Value*> replacements(loop.output_count());
  for (int index = 0; index < loop.output_count(); ++index) {
    if (!needs.changes(index) && is_used(&loop.output(index))) replacements[index] = &loop.input(index);
  }
  replace_trimmed(loop, inputs,
                  {trimmed(needs.condition, needs.in_condition, parameters, {0}),
                   trimmed(needs.body, needs.in_body, parameters, variables)},
                  variables, replacements, rewriter);
  return true;
}

bool refine(Node& node, Rewriter& rewriter) {
  if (!is_structured(node)) return false;
  if (drop_if_unused(node, rewriter) || inline_chosen_branch(node, rewriter)) return true;
  if (node.is(ops::while_loop) ? trim_loop(node, rewriter) : trim_branches(node, rewriter)) return true;
  std::optional<std::vector<Subgraph>> graphs = specialised_subgraphs(node);
  if (graphs) replace_subgraphs(node, std::move(*graphs), rewriter);
  return graphs.has_value();
}

}  // namespace

const Pass passes::refine_subgraphs = {.name = "refine-subgraphs", .rewrite = refine};

}  // namespace graphmill
