// Checks a graph's invariants.
#pragma once

#include "ir/graph.h"

namespace graphmill {

// Fails, naming the node, unless edges agree at both ends and reach only live nodes, there is no cycle,
// types agree with the type rules, in-place marks are sound, and input and output names are unique.
void verify(const Graph& graph);

}  // namespace graphmill
