// The second step of structuring: says which If and While nodes there will be, and which graph gets each
// node.
#pragma once

#include <array>

#include "passes/control_flow/structuring/contexts.h"

namespace graphmill::structuring {

struct Region;

// A node to copy, or a region.
struct Step {
  const Node* node = nullptr;
  const Region* region = nullptr;
};

// A graph to be.
struct Scope {
  // Null for the root.
  Region* owner = nullptr;
  int depth = 0;
  std::vector<Step> steps;
};

// An If or a While to be.
struct Region {
  // One of these two is set.
  const Value* predicate = nullptr;
  const Loop* loop = nullptr;
  const Scope* parent = nullptr;
  // Then and else, or condition and body.
  std::array<Scope, 2> scopes;
  // The frame ops that the region itself stands for.
  std::vector<const Node*> border;
  // For each side of an If, the values that a later If on the same predicate reads.
  std::array<std::vector<const Value*>, 2> leaks;
  bool is_target = false;
};

struct Outline {
  Scope root;
  std::deque<Region> regions;
  // By node id: where the node's outputs first appear.
  std::vector<const Scope*> homes;
};

// The position in Region::scopes of a side of an If.
constexpr int branch_of(bool side) {
  return side ? 0 : 1;
}

// Sees through the frame ops that the parameters of a While stand for. Both outputs of a Switch are one
// value.
const Value& source_of(const Value& value, const Contexts& contexts);

// `nodes` is the graph in order. Inputs and outputs get no steps. Fails as unsupported if a loop needs its
// own result.
std::unique_ptr<Outline> make_outline(const std::vector<Node*>& nodes, const Contexts& contexts);

}  // namespace graphmill::structuring
