#include "flow/effect_order.h"

#include <algorithm>
#include <limits>
#include <set>

#include "ir/subgraphs.h"

namespace graphmill {
namespace {

bool updates_state(const Node* node) {
  if (subgraphs_of(*node).empty()) return node->op().is_update;
  return std::ranges::any_of(subgraphs_of(*node), [](const Subgraph& graph) {
    return std::ranges::any_of(graph->ordered_nodes(), updates_state);
  });
}

// Importers mark such a read with a control edge straight to the assignment.
bool starts_an_update(const Node& node) {
  const auto read = node.op().read_variables;
  return read != nullptr && std::ranges::any_of(node.control_outputs(), [&](const Node* after) {
           return after->op().is_assignment &&
                  after->op().updated_variables(after->fields()) == read(node.fields());
         });
}

// A lower rank goes first, whatever the urgency.
std::vector<int> schedule_by_rank(const std::vector<Task>& tasks, const std::vector<int>& ranks) {
  std::vector<int> waits(tasks.size());
  for (const Task& task : tasks) {
    for (const int follower : task.followers) ++waits[follower];
  }
  std::set<std::tuple<int, Urgency, int>> ready;
  const auto add_if_ready = [&](int index) {
    if (waits[index] == 0) ready.emplace(ranks[index], tasks[index].urgency, index);
  };
  for (int index = 0; index < std::ssize(tasks); ++index) add_if_ready(index);
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(std::get<2>(ready.extract(ready.begin()).value()));
    for (const int follower : tasks[order.back()].followers) {
      --waits[follower];
      add_if_ready(follower);
    }
  }
  return order;
}

std::vector<Node*> scheduled_nodes(const Graph& graph, Urgency (*urgency)(const Node&)) {
  std::vector<Node*> nodes = graph.ordered_nodes();
  if (std::ranges::all_of(nodes, [&](const Node* node) { return urgency(*node) == Urgency::at_once; }))
    return nodes;
  std::vector<int> positions(graph.id_limit());
  std::vector<Task> tasks;
  for (const Node* node : nodes) {
    positions[node->id()] = static_cast<int>(tasks.size());
    tasks.push_back({urgency(*node)});
    for (const Node* before : predecessors_of(*node))
      tasks[positions[before->id()]].followers.push_back(positions[node->id()]);
  }
  std::vector<Node*> order;
  for (const int position : schedule(tasks)) order.push_back(nodes[position]);
  return order;
}

Urgency urgency_of_step(const Node& node) {
  if (node.op().is_gate) return Urgency::gate;
  return updates_state(&node) ? Urgency::update : Urgency::at_once;
}

// Right before its assignment, such a node can compute straight into the variable.
bool computes_an_assignment(const Node& node) {
  const bool works_in_place = node.op().is_elementwise || node.op().in_place_inputs == all_inputs;
  if (!works_in_place || node.output_count() != 1 || !node.control_outputs().empty()) return false;
  const Uses& uses = node.output().uses();
  return uses.size() == 1 && uses.front().node->op().is_assignment;
}

}  // namespace

Urgency urgency_of(const Node& node) {
  return starts_an_update(node) ? Urgency::start_of_update : urgency_of_step(node);
}

std::vector<int> schedule(const std::vector<Task>& tasks) {
  // A task's rank is the place of the first gate that it leads to.
  std::vector<int> ranks(tasks.size(), std::numeric_limits<int>::max());
  std::vector<int> order = schedule_by_rank(tasks, ranks);
  if (std::ranges::count(tasks, Urgency::gate, &Task::urgency) == 0) return order;
  for (int place = static_cast<int>(order.size()); place-- > 0;) {
    const Task& task = tasks[order[place]];
    int& rank = ranks[order[place]];
    if (task.urgency == Urgency::gate) rank = place;
    for (const int follower : task.followers) rank = std::min(rank, ranks[follower]);
  }
  return schedule_by_rank(tasks, ranks);
}

std::vector<Node*> nodes_in_effect_order(const Graph& graph) {
  return scheduled_nodes(graph, urgency_of);
}

std::vector<Node*> nodes_in_step_order(const Graph& graph) {
  std::vector<Node*> order;
  for (Node* node : scheduled_nodes(graph, urgency_of_step)) {
    if (node->op().is_assignment && computes_an_assignment(node->input(0).producer()))
      order.push_back(&node->input(0).producer());
    if (!computes_an_assignment(*node)) order.push_back(node);
  }
  return order;
}

std::vector<const Node*> predecessors_of(const Node& node) {
  std::vector<const Node*> nodes(node.control_inputs().begin(), node.control_inputs().end());
  for (const Value* input : node.inputs()) {
    if (input != nullptr) nodes.push_back(&input->producer());
  }
  return nodes;
}

}  // namespace graphmill
