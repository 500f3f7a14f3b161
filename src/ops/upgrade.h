// Brings the graphs of earlier releases up to date. Nothing after this knows what they were like.
#pragma once

#include "ir/graph.h"

namespace graphmill {

// all_ops(), and the retired ones that stored files and the graph builder may still name.
OpList readable_ops();

// Replaces retired ops, and marks the random nodes that have no seed of the user's. In subgraphs too.
void upgrade(Graph& graph);

}  // namespace graphmill
