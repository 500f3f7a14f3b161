#include "store/placed_graph.h"

#include <queue>

#include "ir/graph_copy.h"
#include "ops/control/branching.h"
#include "ops/control/control_flow.h"

namespace graphmill::store {
namespace {

// The limit on nesting bounds the recursion.
void add_packed_constants(const Graph& graph, const Target& target, std::unordered_set<const Node*>& packed) {
  for (const Node* node : graph.ordered_nodes()) {
    if (node->is(ops::constant)) {
      packed.insert(node);
      continue;
    }
    const Offer offer = target.choose(*node).offer;
    for (int index = 0; index < node->input_count(); ++index) {
      if (node->has_input(index) && (offer.packed_inputs & input_bit(index)) == 0)
        packed.erase(&node->input(index).producer());
    }
    if (offer.family != subgraph_family) continue;
    for (const Subgraph& inner : subgraphs_of(*node)) add_packed_constants(*inner, target, packed);
  }
}

}  // namespace

std::vector<const Node*> stored_order(const Graph& graph) {
  std::vector<std::vector<const Node*>> followers(graph.id_limit());
  std::vector<int> waits(graph.id_limit());
  const auto is_younger = [](const Node* first, const Node* second) { return first->id() > second->id(); };
  std::priority_queue<const Node*, std::vector<const Node*>, decltype(is_younger)> ready;
  for (const Node* node : graph.ordered_nodes()) {
    const auto wait_for = [&](const Node& before) {
      followers[before.id()].push_back(node);
      ++waits[node->id()];
    };
    for (const Value* input : node->inputs()) {
      if (input != nullptr) wait_for(input->producer());
    }
    for (const Node* before : node->control_inputs()) wait_for(*before);
    // Parameters and results go by position.
    if (node->is(ops::input) || node->is(ops::output)) {
      const std::vector<Node*>& ports = node->is(ops::input) ? graph.inputs() : graph.outputs();
      const auto port = std::ranges::lower_bound(ports, node->id(), {}, &Node::id);
      if (port != ports.begin()) wait_for(**std::prev(port));
    }
    if (waits[node->id()] == 0) ready.push(node);
  }
  std::vector<const Node*> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const Node* follower : followers[order.back()->id()]) {
      if (--waits[follower->id()] == 0) ready.push(follower);
    }
  }
  if (std::ranges::any_of(waits, [](int count) { return count > 0; }))
    fail(ErrorKind::unsupported, "an input or an output waits for a later one, which cannot be stored");
  return order;
}

Graph as_read_back(const Graph& graph) {
  GraphCopy copy(graph);
  for (const Node* node : stored_order(graph)) {
    SubgraphAttributes attributes;
    for (const Subgraph& inner : subgraphs_of(*node))
      attributes.graphs.push_back(std::make_shared<const Graph>(as_read_back(*inner)));
    Node& twin = attributes.graphs.empty()
                     ? copy.copy(*node)
                     : copy.substitute(*node, node->op(), copy.inputs_of(*node), attributes);
    twin.engine = node->engine;
    twin.in_place_input = node->in_place_input;
    copy.copy_control_inputs(*node);
  }
  copy.graph.state = graph.state;
  return std::move(copy.graph);
}

std::unordered_set<const Node*> packed_constants(const Graph& graph, const Target& target) {
  std::unordered_set<const Node*> packed;
  add_packed_constants(graph, target, packed);
  return packed;
}

}  // namespace graphmill::store
