// The graphs that a node of control flow owns.
#pragma once

#include "ir/graph.h"

namespace graphmill {

struct SubgraphAttributes {
  std::vector<Subgraph> graphs;
  void visit(AttributeVisitor& visitor) { visitor.field("graphs", graphs); }
};

// Empty for other ops.
std::span<const Subgraph> subgraphs_of(const Node& node);

}  // namespace graphmill
