// What can be told about gradients by going back from the updates.
#pragma once

#include <unordered_set>

#include "ir/graph.h"

namespace graphmill::sharing {

// The values that flow element by element into a variable, or into one of the graph's outputs that is marked.
std::unordered_set<const Value*> values_that_shape_variables(const Graph& graph,
                                                             const std::vector<bool>& marked_outputs);

// For an update of rows, the inputs with its indices and its values.
struct SparseInputs {
  int indices = 0;
  int values = 0;
  // Whether the values are a gradient or other terms of a sum.
  bool adds = true;
};
std::optional<SparseInputs> sparse_inputs_of(const Node& node);

// Whether the node is a Unique that serves only to add up the rows of a sparse gradient that share an index.
bool merges_rows(const Node& node);

// The nodes that scale, clip or take the norm of a sparse gradient's values on their way to the update, each
// with the value that it reads.
std::unordered_map<const Node*, const Value*> handlers_of_sparse_gradients(const Graph& graph);

}  // namespace graphmill::sharing
