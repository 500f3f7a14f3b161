// Copies a graph node by node, so that a caller can change some on the way.
#pragma once

#include "ir/graph.h"

namespace graphmill {

class GraphCopy {
 public:
  explicit GraphCopy(const Graph& original) : copies_(original.id_limit()) {}

  // The copies of the node's inputs, whose producers must have been copied.
  std::vector<Value*> inputs_of(const Node& original) const;
  Node& copy_of(const Node& original) const { return *copies_[original.id()]; }

  // Neither brings control edges along.
  Node& copy(const Node& original);
  // Stands in for the original, with the same number of outputs, and takes its names.
  Node& substitute(const Node& original, const Op& op, std::vector<Value*> inputs, Attributes attributes);
  void copy_control_inputs(const Node& original);

  Graph graph;

 private:
  std::vector<Node*> copies_;
};

}  // namespace graphmill
