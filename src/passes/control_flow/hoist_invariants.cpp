// Work that is the same on every trip is done once, before the loop. It might fail where a loop without trips
// does not, so it goes with the loop into an If on the first trip's condition, which often folds away.
#include <algorithm>

#include "ops/control/control_flow.h"
#include "passes/common/known_value.h"
#include "passes/common/splice.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

// What a value depends on. A node has the highest of its inputs.
enum class Source : std::uint8_t { constants, run, trip };

Source source_of(const Node& node, const std::vector<Source>& sources) {
  if (node.op().has_effects || node.is_target || !node.control_inputs().empty()) return Source::trip;
  Source source = node.input_count() > 0 || node.is(ops::constant) ? Source::constants : Source::run;
  for (const Value* input : node.inputs()) {
    if (input != nullptr) source = std::max(source, sources[input->producer().id()]);
  }
  return source;
}

// Views are no work, and what folding can do is left to it.
std::vector<const Node*> invariant_work(const Graph& graph, int variables) {
  std::vector<Source> sources(graph.id_limit());
  for (int index = 0; index < std::ssize(graph.inputs()); ++index)
    sources[graph.inputs()[index]->id()] = index < variables ? Source::trip : Source::run;
  std::vector<const Node*> work;
  for (const Node* node : graph.ordered_nodes()) {
    if (is_boundary(*node)) continue;
    sources[node->id()] = source_of(*node, sources);
    if (sources[node->id()] == Source::run && !node->op().is_view && !is_worked_out(node->output().type()))
      work.push_back(node);
  }
  return work;
}

// The work that leaves one of a loop's two graphs.
class Move {
 public:
  Move(const Graph& graph, int variables) : graph_(graph), is_moved_(graph.id_limit()), outside_(graph) {
    const std::vector<const Node*> work = invariant_work(graph, variables);
    for (const Node* node : work) {
      is_moved_[node->id()] = true;
      outside_.add(*node);
    }
    const auto stays = [&](const Use& use) { return !is_moved_[use.node->id()]; };
    for (const Node* node : work) {
      for (const Value* output : outputs_of(*node)) {
        if (std::ranges::any_of(output->uses(), stays)) captures.push_back(output);
      }
    }
  }

  // Does the work in the graph around the loop, and appends the new captures to the loop's inputs.
  void copy_out(Graph& around, std::vector<Value*>& inputs) const {
    Splice splice(around);
    for (size_t index = 0; index < graph_.inputs().size(); ++index)
      splice.map(graph_.inputs()[index]->output(), *inputs[index]);
    for (const Node* node : graph_.ordered_nodes()) {
      if (outside_.has(*node) && !is_boundary(*node)) splice.copy(*node);
    }
    for (const Value* capture : captures) inputs.push_back(&splice.mapped(*capture));
  }

  // `added` has the new captures of both graphs.
  Subgraph remainder(std::span<const Value* const> added) const {
    Graph graph;
    Splice splice(graph);
    for (const Node* input : graph_.inputs()) splice.add_parameter(input->output(), input->output().type());
    for (const Value* capture : added) splice.add_parameter(*capture, capture->type());
    for (const Node* node : graph_.ordered_nodes()) {
      if (!is_boundary(*node) && !is_moved_[node->id()]) splice.copy(*node);
    }
    for (const Node* output : graph_.outputs()) splice.add_result(*output);
    return as_subgraph(std::move(graph));
  }

  // The moved values that the nodes which stay read.
  std::vector<const Value*> captures;

 private:
  const Graph& graph_;
  std::vector<bool> is_moved_;
  Needs outside_;
};

// A branch that takes the loop's inputs, and returns the first ones of what `compute` makes of them.
template <typename Compute>
Subgraph branch_for(const Node& loop, const Compute& compute) {
  Graph graph;
  Splice splice(graph);
  std::vector<Value*> parameters(loop.input_count());
  for (int index = 0; index < loop.input_count(); ++index)
    parameters[index] = &splice.add_parameter(loop.input(index), loop.input(index).type());
  const std::vector<Value*> results = compute(graph, std::move(parameters));
  for (int index = 0; index < loop.output_count(); ++index)
    graph.add_output(std::to_string(index), *results[index]);
  return as_subgraph(std::move(graph));
}

bool hoist(Node& loop, Rewriter& rewriter) {
  const Graph& condition = *subgraphs_of(loop)[0];
  // The guard asks the condition once more.
  const auto cannot_repeat = [](const Node* node) {
    return node->is_target || (node->op().has_effects && !node->is(ops::output));
  };
  if (std::ranges::any_of(condition.ordered_nodes(), cannot_repeat)) return false;
  const Move from_condition(condition, loop.output_count());
  const Move from_body(*subgraphs_of(loop)[1], loop.output_count());
  std::vector<const Value*> added = from_condition.captures;
  added.insert(added.end(), from_body.captures.begin(), from_body.captures.end());
  if (added.empty()) return false;

  const Subgraph with_trips = branch_for(loop, [&](Graph& graph, std::vector<Value*> inputs) {
    from_condition.copy_out(graph, inputs);
    from_body.copy_out(graph, inputs);
    Node& lighter =
        graph.add(ops::while_loop, std::move(inputs),
                  SubgraphAttributes{{from_condition.remainder(added), from_body.remainder(added)}});
    lighter.sources = loop.sources;
    lighter.is_target = loop.is_target;
    return outputs_of(lighter);
  });
  const Subgraph without_trips =
      branch_for(loop, [](Graph& /*graph*/, std::vector<Value*> inputs) { return inputs; });
  std::vector<Value*> inputs = Splice(rewriter).call(condition, loop.inputs());
  inputs.insert(inputs.end(), loop.inputs().begin(), loop.inputs().end());
  const Value& first = rewriter.add(ops::if_else, inputs, SubgraphAttributes{{with_trips, without_trips}});
  rewriter.replace(loop, outputs_of(first.producer()));
  return true;
}

int hoist_from_loops(Rewriter& rewriter) {
  int changes = 0;
  for (Node* node : rewriter.graph().ordered_nodes()) {
    if (node->is_erased() || !node->is(ops::while_loop)) continue;
    try {
      if (hoist(*node, rewriter)) ++changes;
    } catch (const Error& error) {
      // The work does not bear the arguments' types, and says so if the loop ever makes a trip.
      if (error.kind() == ErrorKind::internal) throw;
    }
    rewriter.finish_rewrite();
  }
  return changes;
}

}  // namespace

const Pass passes::hoist_invariants = {.name = "hoist-invariants", .run = hoist_from_loops};

}  // namespace graphmill
