// Files of release 0.1 do not say which random nodes are unseeded. Those have their name's hash as the seed.
#pragma once

#include "ir/graph.h"

namespace graphmill {

// Marks them as unseeded, in subgraphs too, so that they follow the RandomSeed.
void free_named_seeds(Graph& graph);

}  // namespace graphmill
