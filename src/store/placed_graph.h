// What the writer and the reader of a target part must agree on.
#pragma once

#include <unordered_set>

#include "engines/target.h"

namespace graphmill::store {

// Each node after its inputs, and otherwise by age, which passes go by where nothing else decides.
std::vector<const Node*> stored_order(const Graph& graph);

// The graph as a reader will build it. Planning both gives the same calls of the packer, in the same order.
Graph as_read_back(const Graph& graph);

// The constants whose elements only the packer reads, those of compiled subgraphs included.
std::unordered_set<const Node*> packed_constants(const Graph& graph, const Target& target);

}  // namespace graphmill::store
