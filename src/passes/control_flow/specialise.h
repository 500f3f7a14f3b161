// Makes the subgraphs of an If, a Case or a While for the node's own arguments.
#pragma once

#include "ir/graph.h"

namespace graphmill {

// Graphs with the same parameters and results, whose types are as precise as the arguments allow, and which
// hold the arguments that are known. Unset where nothing is gained. A graph that does not bear the better
// types stays as it is, since it may never run.
std::optional<std::vector<Subgraph>> specialised_subgraphs(const Node& node);

}  // namespace graphmill
