// Confines the control flow that cannot be structured to Interpret nodes, so that the rest of the graph can
// be.
//
// An *island* is a set of nodes that only sure values (deadness.h) enter and leave.
#pragma once

#include <absl/functional/function_ref.h>

#include "ir/graph.h"

namespace graphmill::structuring {

// `is_structurable` is asked about each of the smallest islands that have frame ops, as a graph. Each of the
// others becomes part of one Interpret node, with all that lies on a way from it back into it. Unset where
// there is none, or it cannot be cut out. Fails if the frames are ill-formed.
std::optional<Graph> interpret_islands(const Graph& graph,
                                       absl::FunctionRef<bool(const Graph&)> is_structurable);

}  // namespace graphmill::structuring
