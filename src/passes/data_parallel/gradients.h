// What can be told about gradients by going back from the updates.
#pragma once

#include <unordered_set>

#include "ir/graph.h"

namespace graphmill::parallel {

// The values that flow element by element into a variable, or into one of the graph's outputs that is marked.
std::unordered_set<const Value*> values_that_shape_variables(const Graph& graph,
                                                             const std::vector<bool>& marked_outputs);

// The indices of an update of rows. Null for any other node.
const Value* updated_rows_of(const Node& node);

// Whether the node is a Unique that serves only to add up the rows of a sparse gradient that share an index.
bool merges_rows(const Node& node);

}  // namespace graphmill::parallel
