// Finds the paths that a graph's nodes read, without running it.
#pragma once

#include <set>

#include "ir/graph.h"

namespace graphmill {

struct NamedPaths {
  std::set<std::string> files;
  std::set<std::string> patterns;
  // The graph's inputs that paths are made from.
  std::set<std::string> inputs;
  // Whether there are others, which are fed or known only in a run.
  bool has_more = false;
};

void add_named_paths(const Graph& graph, NamedPaths& paths);

}  // namespace graphmill
