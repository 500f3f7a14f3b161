#include "passes/control_flow/structuring/islands.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "flow/effect_order.h"
#include "ops/control/control_flow.h"
#include "passes/control_flow/structuring/deadness.h"
#include "passes/control_flow/structuring/disjoint_sets.h"
#include "passes/control_flow/structuring/frame_nodes.h"

namespace graphmill::structuring {
namespace {

using Nodes = std::vector<const Node*>;
// For each vertex, the vertices at the other ends of its edges.
using Edges = std::vector<std::vector<int>>;

// The smallest islands, as sets of node ids.
DisjointSets find_islands(const Nodes& nodes, const Deadness& deadness, int id_limit) {
  DisjointSets islands(id_limit);
  for (const Node* node : nodes) {
    if (const Node* loop = deadness.loop_of(*node)) islands.join(node->id(), loop->id());
    for (const Value* input : node->inputs()) {
      if (input != nullptr && !deadness.is_sure(*input)) islands.join(node->id(), input->producer().id());
    }
    for (const Node* before : node->control_inputs()) {
      if (!deadness.is_sure(*before)) islands.join(node->id(), before->id());
    }
  }
  return islands;
}

// By leader. Each is in the order of `nodes`.
std::vector<Nodes> members_of(DisjointSets& sets, const Nodes& nodes, int id_limit) {
  std::vector<Nodes> members(id_limit);
  for (const Node* node : nodes) members[sets.leader_of(node->id())].push_back(node);
  return members;
}

// Appends the vertices that the root reaches and that are not seen yet, each after those that it reaches.
void add_in_post_order(const Edges& edges, int root, std::vector<bool>& is_seen, std::vector<int>& order) {
  std::vector<std::pair<int, size_t>> path;
  const auto enter = [&](int vertex) {
    if (!is_seen[vertex]) path.emplace_back(vertex, 0);
    is_seen[vertex] = true;
  };
  for (enter(root); !path.empty();) {
    auto& [vertex, next] = path.back();
    if (next < edges[vertex].size()) {
      enter(edges[vertex][next++]);
    } else {
      order.push_back(vertex);
      path.pop_back();
    }
  }
}

// With each set as one vertex: the strongly connected components, each after those that lead to it.
std::vector<std::vector<int>> components_of(DisjointSets& sets, const Nodes& nodes, int id_limit) {
  Edges forward(id_limit);
  Edges backward(id_limit);
  for (const Node* node : nodes) {
    for (const Node* before : predecessors_of(*node)) {
      forward[sets.leader_of(before->id())].push_back(sets.leader_of(node->id()));
      backward[sets.leader_of(node->id())].push_back(sets.leader_of(before->id()));
    }
  }
  // Kosaraju's method. Starting from the end keeps the nodes' order where it can.
  std::vector<bool> is_seen(id_limit);
  std::vector<int> order;
  for (const Node* node : std::views::reverse(nodes))
    add_in_post_order(forward, sets.leader_of(node->id()), is_seen, order);
  is_seen.assign(id_limit, false);
  std::vector<std::vector<int>> components;
  for (const int vertex : std::views::reverse(order)) {
    if (!is_seen[vertex]) add_in_post_order(backward, vertex, is_seen, components.emplace_back());
  }
  return components;
}

Value& add_truth(Graph& graph) {
  return graph.add_constant(Tensor::from_integers(ElementType::boolean, {}, {1}));
}

// Copies of nodes in another graph.
struct Copies {
  Node& add(const Node& node) {
    std::vector<Value*> inputs = node.inputs();
    for (Value*& input : inputs) input = input != nullptr ? values.at(input) : nullptr;
    Node& copy = add_copy(graph, node, std::move(inputs));
    for (int index = 0; index < node.output_count(); ++index)
      values[&node.output(index)] = &copy.output(index);
    for (const Node* before : node.control_inputs()) {
      if (nodes.contains(before)) graph.add_control_edge(*nodes.at(before), copy);
    }
    return *(nodes[&node] = &copy);
  }

  Graph graph;
  std::unordered_map<const Node*, Node*> nodes;
  std::unordered_map<const Value*, Value*> values;
};

// An island as a graph of its own.
class Cutout {
 public:
  Cutout(const Nodes& members, const Deadness& deadness)
      : deadness_(deadness), members_(members.begin(), members.end()) {
    for (const Node* node : members) {
      for (const Value* input : node->inputs()) {
        if (input != nullptr && !members_.contains(&input->producer())) bring_in(*input);
      }
      std::ranges::copy_if(node->control_inputs(), std::back_inserter(befores), is_outside());
      inner.add(*node);
    }
    for (const Node* node : members) give_out(*node);
    if (inner.graph.outputs().empty()) give_result(nullptr, add_truth(inner.graph), nullptr);
  }

  Copies inner;
  // These are the original graph's. A result that only shows that a node has run stands for null.
  std::vector<const Value*> arguments;
  std::vector<const Value*> results;
  // What the island must wait for besides.
  Nodes befores;

 private:
  std::function<bool(const Node*)> is_outside() const {
    return [this](const Node* node) { return !members_.contains(node); };
  }

  // Copies of one predicate share a parameter, so that their Switches still agree.
  void bring_in(const Value& value) {
    if (inner.values.contains(&value)) return;
    if (deadness_.is_free(value.producer())) return copy_free(value.producer());
    Value*& parameter = parameters_[&deadness_.original_of(value)];
    if (parameter == nullptr) {
      parameter = &inner.graph.add_input(fmt::format("parameter{}", arguments.size()), value.type());
      arguments.push_back(&value);
    } else {
      befores.push_back(&value.producer());
    }
    inner.values[&value] = parameter;
  }

  // A loop may read a free value, but no parameter.
  void copy_free(const Node& last) {
    for (Nodes path = {&last}; !path.empty();) {
      const Node* node = path.back();
      const size_t length = path.size();
      for (const Value* input : node->inputs()) {
        if (input != nullptr && !inner.values.contains(input)) path.push_back(&input->producer());
      }
      if (path.size() > length) continue;
      path.pop_back();
      if (!inner.nodes.contains(node)) inner.add(*node);
    }
  }

  void give_out(const Node& node) {
    for (int index = 0; index < node.output_count(); ++index) {
      const Value& value = node.output(index);
      if (std::ranges::any_of(value.uses(), is_outside(), &Use::node))
        give_result(&value, *inner.values.at(&value), deadness_.output_needing(value));
    }
    if (std::ranges::none_of(node.control_outputs(), is_outside())) return;
    Value& has_run = add_truth(inner.graph);
    inner.graph.add_control_edge(*inner.nodes.at(&node), has_run.producer());
    has_run.producer().sources = node.sources;
    give_result(nullptr, has_run, deadness_.output_needing(node));
  }

  // Should it be dead, the error names the output that then has no value.
  void give_result(const Value* original, Value& value, const Node* output) {
    inner.graph.add_output(output != nullptr ? output->attributes<OutputAttributes>().name : "result", value);
    results.push_back(original);
  }

  const Deadness& deadness_;
  std::unordered_set<const Node*> members_;
  std::unordered_map<const Value*, Value*> parameters_;
};

void add_interpreted(const Nodes& members, const Deadness& deadness, Copies& outer) {
  Cutout cutout(members, deadness);
  std::vector<Value*> arguments;
  arguments.reserve(cutout.arguments.size());
  for (const Value* argument : cutout.arguments) arguments.push_back(outer.values.at(argument));
  Node& island =
      outer.graph.add(ops::interpret, std::move(arguments),
                      SubgraphAttributes{{std::make_shared<Graph>(std::move(cutout.inner.graph))}});
  island.sources = members.back()->sources;
  island.is_target = std::ranges::any_of(members, &Node::is_target);
  for (const Node* before : cutout.befores) outer.graph.add_control_edge(*outer.nodes.at(before), island);
  for (const Node* member : members) outer.nodes[member] = &island;
  for (int index = 0; index < island.output_count(); ++index) {
    if (cutout.results[index] == nullptr) continue;
    island.output(index).name = cutout.results[index]->name;
    outer.values[cutout.results[index]] = &island.output(index);
  }
}

class IslandFinder {
 public:
  explicit IslandFinder(const Graph& graph)
      : graph_(graph), layout_(graph), is_interpreted_(graph.id_limit()) {
    std::ranges::copy(graph.ordered_nodes(), std::back_inserter(nodes_));
  }

  // Says whether there are any.
  bool mark_unstructurable(absl::FunctionRef<bool(const Graph&)> is_structurable) {
    const Deadness deadness(layout_, is_interpreted_);
    DisjointSets islands = find_islands(nodes_, deadness, graph_.id_limit());
    for (const Nodes& members : members_of(islands, nodes_, graph_.id_limit())) {
      if (std::ranges::none_of(members, [](const Node* node) { return is_frame_op(*node); })) continue;
      if (std::ranges::any_of(members, is_port)) return false;
      if (is_structurable(Cutout(members, deadness).inner.graph)) continue;
      for (const Node* member : members) is_interpreted_[member->id()] = true;
    }
    return std::ranges::count(is_interpreted_, true) > 0;
  }

  // A node must be able to wait for all its inputs, so an island takes in what lies between its results and
  // its arguments. That may bring other islands, which brings more.
  std::optional<Graph> rebuild() {
    // Past this many rounds, time would no longer be in proportion to the graph.
    constexpr int max_rounds = 16;
    // Nothing is known of a loop that has no structure.
    const Deadness deadness(layout_, is_interpreted_);
    DisjointSets islands = find_islands(nodes_, deadness, graph_.id_limit());
    for (int round = 0; round < max_rounds; ++round) {
      DisjointSets steps = steps_among(islands);
      const std::vector<std::vector<int>> components = components_of(steps, nodes_, graph_.id_limit());
      if (std::ranges::all_of(components, [](const auto& component) { return component.size() == 1; }))
        return copy_steps(components, members_of(steps, nodes_, graph_.id_limit()), deadness);
      for (const std::vector<int>& component : components) {
        for (const int step : component) islands.join(step, component.front());
      }
    }
    return std::nullopt;
  }

 private:
  static bool is_port(const Node* node) { return node->is(ops::input) || node->is(ops::output); }

  // The nodes of the new graph: each island with an interpreted node, which marks all of it, and each other
  // node.
  DisjointSets steps_among(DisjointSets& islands) {
    for (const Node* node : nodes_) {
      if (is_interpreted_[node->id()]) is_interpreted_[islands.leader_of(node->id())] = true;
    }
    DisjointSets steps(graph_.id_limit());
    for (const Node* node : nodes_) {
      const int leader = islands.leader_of(node->id());
      is_interpreted_[node->id()] = is_interpreted_[leader];
      if (is_interpreted_[leader]) steps.join(node->id(), leader);
    }
    return steps;
  }

  std::optional<Graph> copy_steps(const std::vector<std::vector<int>>& order,
                                  const std::vector<Nodes>& members, const Deadness& deadness) const {
    const auto is_cut_off = [&](const Node* node) { return is_port(node) && is_interpreted_[node->id()]; };
    if (std::ranges::any_of(nodes_, is_cut_off)) return std::nullopt;
    Copies outer;
    for (const Node* input : graph_.inputs()) outer.add(*input);
    for (const int step : order | std::views::join) {
      if (is_interpreted_[step]) {
        add_interpreted(members[step], deadness, outer);
      } else if (!is_port(members[step].front())) {
        outer.add(*members[step].front());
      }
    }
    for (const Node* output : graph_.outputs()) outer.add(*output);
    return std::move(outer.graph);
  }

  const Graph& graph_;
  const Interpreter::Layout layout_;
  Nodes nodes_;
  // By node id.
  std::vector<bool> is_interpreted_;
};

}  // namespace

std::optional<Graph> interpret_islands(const Graph& graph,
                                       absl::FunctionRef<bool(const Graph&)> is_structurable) {
  IslandFinder finder(graph);
  return finder.mark_unstructurable(is_structurable) ? finder.rebuild() : std::nullopt;
}

}  // namespace graphmill::structuring
