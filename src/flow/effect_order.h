// The order of effects where edges leave it open: dataset reads first, then reads of variables, then updates.
#pragma once

#include "ir/graph.h"

namespace graphmill {

// Of the tasks that are ready, the most urgent goes first.
enum class Urgency : std::uint8_t {
  // An EndOfSequence. With its ancestors, it goes before all other tasks.
  gate,
  at_once,
  update,
  // The read that an update such as `v += x` starts with. It goes last, so that no other update comes
  // between.
  start_of_update,
};

// A node with subgraphs is an update if they hold one.
Urgency urgency_of(const Node& node);

struct Task {
  Urgency urgency = Urgency::at_once;
  std::vector<int> followers;
};

// The tasks' positions, each before its followers. Tasks on or behind a cycle are left out.
std::vector<int> schedule(const std::vector<Task>& tasks);

// The order that decides what each effect sees.
std::vector<Node*> nodes_in_effect_order(const Graph& graph);
// The order of a program's steps, for a graph whose effects have their edges. Updates come as late as they
// can, so that the work before them may read the variables where they lie.
std::vector<Node*> nodes_in_step_order(const Graph& graph);

// The producers of the node's inputs, and its control inputs.
std::vector<const Node*> predecessors_of(const Node& node);

}  // namespace graphmill
