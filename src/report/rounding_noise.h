// Finds how much a model magnifies rounding, by rounding all its values in some other way.
#pragma once

#include "ir/graph.h"

namespace graphmill {

// For a graph as it was imported. Each seed gives the floats other last bits.
void add_rounding_noise(Graph& graph, int seed);

}  // namespace graphmill
