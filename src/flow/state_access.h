// Which parts of the state a node touches, by itself or in its subgraphs.
#pragma once

#include <map>

#include "ir/graph.h"

namespace graphmill {

// Whether the node may change each part that it touches. Variables and counters go by their names.
// The empty name stands for all else: what handles point to, assertions, and the world outside.
using StateAccesses = std::map<std::string, bool>;

// Empty for a node without effects.
StateAccesses state_accesses_of(const Node& node);
std::vector<std::string> variables_updated_by(const Node& node);
// The variables that a node of that op reads or updates by itself.
std::vector<std::string> variables_named_by(const Op& op, const Attributes& attributes);

}  // namespace graphmill
