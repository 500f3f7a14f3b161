// Once control flow is structured, a control edge matters only where it orders two effects. So the effects
// are put in one chain, and the other edges, which would stand in the way of every rewrite, are dropped.
#include <algorithm>

#include "ir/graph_copy.h"
#include "ops/effect_order.h"
#include "ops/frames.h"
#include "passes/pass.h"

namespace graphmill {
namespace {

bool is_effect(const Node& node) {
  return node.op().has_effects && !node.is(ops::output);
}

std::vector<const Node*> effects_in_order(const Graph& graph, const std::vector<Node*>& nodes) {
  std::vector<int> positions(graph.id_limit());
  std::vector<Task> tasks;
  for (const Node* node : nodes) {
    positions[node->id()] = static_cast<int>(tasks.size());
    tasks.push_back({urgency_of(*node)});
    for (const Node* before : predecessors_of(*node))
      tasks[positions[before->id()]].followers.push_back(positions[node->id()]);
  }
  std::vector<const Node*> effects;
  for (const int position : schedule(tasks)) {
    if (is_effect(*nodes[position])) effects.push_back(nodes[position]);
  }
  return effects;
}

int chain_effects(Rewriter& rewriter) {
  const Graph& graph = rewriter.graph();
  const std::vector<Node*> nodes = graph.ordered_nodes();
  if (std::ranges::any_of(nodes, [](const Node* node) { return is_frame_op(*node); })) return 0;
  const std::vector<const Node*> effects = effects_in_order(graph, nodes);
  int changes = 0;
  for (const Node* node : nodes) changes += static_cast<int>(node->control_inputs().size());
  for (size_t index = 1; index < effects.size(); ++index) {
    changes += std::ranges::count(effects[index]->control_inputs(), effects[index - 1]) > 0 ? -1 : 1;
  }
  if (changes == 0) return 0;
  GraphCopy copy(graph);
  for (const Node* node : nodes) copy.copy(*node);
  for (size_t index = 1; index < effects.size(); ++index) {
    copy.graph.add_control_edge(copy.copy_of(*effects[index - 1]), copy.copy_of(*effects[index]));
  }
  rewriter.replace_graph(std::move(copy.graph));
  return changes;
}

}  // namespace

const Pass passes::order_effects = {.name = "order-effects", .run = chain_effects};

}  // namespace graphmill
