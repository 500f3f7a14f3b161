// The limits on subgraphs in a file. A subgraph is compiled once for each use, so what uses add up to counts.
#pragma once

#include <algorithm>

#include "base/error.h"

namespace graphmill {

// Of a graph, with the subgraphs that it uses.
struct Extent {
  int depth = 0;
  int64_t nodes = 0;

  void use(const Extent& subgraph) {
    depth = std::max(depth, subgraph.depth + 1);
    nodes += subgraph.nodes;
  }

  // For a subgraph.
  void require_within_limits() const {
    constexpr int deepest = 64;
    constexpr int64_t max_nodes = int64_t{1} << 20;
    if (depth < deepest && nodes <= max_nodes) return;
    fail(ErrorKind::limit, "graphs may be nested {} deep, and have {} nodes with those that they use",
         deepest, max_nodes);
  }
};

}  // namespace graphmill
