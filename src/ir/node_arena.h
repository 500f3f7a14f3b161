// The memory of one graph's nodes. Nodes that are made one after another lie side by side, so a pass over a
// graph that is larger than the caches reads memory in order.
#pragma once

#include "ir/graph.h"

namespace graphmill {

class NodeArena {
 public:
  explicit NodeArena(const Graph& owner) : owner(&owner) {}
  NodeArena(const NodeArena&) = delete;
  NodeArena& operator=(const NodeArena&) = delete;
  ~NodeArena();

  // It stays at its address.
  Node& make();
  // Destroys the erased nodes, whose places later nodes take.
  void sweep();
  // Oldest first.
  const std::vector<Node*>& nodes() const { return nodes_; }

  // A graph may move, so its nodes find it through here.
  const Graph* owner;
  // Graph::ordered_nodes as of the last sweep. Empty once a node or an edge has changed since.
  std::vector<Node*> order;
  // By node id: whether an input, or an input's type, has changed since the type rule last ran.
  std::vector<bool> has_stale_types;

 private:
  struct FreeBlock {
    void operator()(void* block) const;
  };

  void add_block();

  std::vector<Node*> nodes_;
  // The last is taken first.
  std::vector<Node*> free_places_;
  std::vector<std::unique_ptr<void, FreeBlock>> blocks_;
};

}  // namespace graphmill
