#include "ops/effect_order.h"

#include <algorithm>
#include <set>

#include "ops/control_flow.h"
#include "ops/variables.h"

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
  return node.is(ops::read_variable) && std::ranges::any_of(node.control_outputs(), [&](const Node* after) {
           return after->is(ops::assign_variable) &&
                  after->attributes<VariableAttributes>().name == node.attributes<VariableAttributes>().name;
         });
}

}  // namespace

Urgency urgency_of(const Node& node) {
  if (starts_an_update(node)) return Urgency::start_of_update;
  return updates_state(&node) ? Urgency::update : Urgency::at_once;
}

std::vector<int> schedule(const std::vector<Task>& tasks) {
  std::vector<int> waits(tasks.size());
  for (const Task& task : tasks) {
    for (const int follower : task.followers) ++waits[follower];
  }
  std::set<std::pair<Urgency, int>> ready;
  for (int index = 0; index < std::ssize(tasks); ++index) {
    if (waits[index] == 0) ready.emplace(tasks[index].urgency, index);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.extract(ready.begin()).value().second);
    for (const int follower : tasks[order.back()].followers) {
      if (--waits[follower] == 0) ready.emplace(tasks[follower].urgency, follower);
    }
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
