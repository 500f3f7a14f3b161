// The first step of structuring: finds the frames and branches under which each node runs.
#pragma once

#include <deque>
#include <map>

#include "ir/graph.h"

namespace graphmill::structuring {

struct Loop;

// The root, a frame, or one side of a predicate.
struct Context {
  const Context* parent = nullptr;
  // The innermost loop around, if any.
  Loop* loop = nullptr;
  // Set for a side. Switches whose predicates are copies of one value share it.
  const Value* predicate = nullptr;
  bool side = false;
  // The number of sides between here and the frame.
  int depth = 0;
};

struct LoopVariable {
  const Node* merge = nullptr;
  const Node* next = nullptr;
};

struct Loop {
  const Node* first_enter = nullptr;
  const Node* condition = nullptr;
  Context frame;
  // The true side of the condition.
  const Context* body = nullptr;
  std::vector<LoopVariable> variables;
  std::vector<const Node*> exits;
  // Whether condition and body share only the variables, so that they can be a While's two graphs. Otherwise
  // a trip is the condition followed by an If around the body.
  bool is_separable = true;
};

struct Placement {
  // Enter and Exit stand inside their frame, and Switch and Merge outside their sides.
  const Context* context = nullptr;
  // For a node that becomes a result of an If, the side from which its first input comes.
  const Context* first_side = nullptr;
  // For the Merge and the NextIteration of a loop variable, its position.
  std::optional<int> variable;
};

struct Contexts {
  Context root;
  std::map<std::string_view, Loop> loops;
  std::deque<Context> sides;
  // By node id.
  std::vector<Placement> placements;

  const Placement& of(const Node& node) const { return placements[node.id()]; }
  // Whether the node is a Switch that hands a loop variable to the body or to an Exit.
  bool is_variable_switch(const Node& node) const;
};

// Whether `inner` is `outer` or lies inside it.
bool is_within(const Context* inner, const Context* outer);

// `nodes` is the graph in order. Fails as unsupported where contexts do not nest.
std::unique_ptr<Contexts> find_contexts(const std::vector<Node*>& nodes, int id_limit);

}  // namespace graphmill::structuring
