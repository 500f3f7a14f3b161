// Where the batch has a fixed size, some values have its axis and yet depend on no example. Only their use
// tells.
#pragma once

#include <unordered_set>

#include "passes/data_parallel/facts.h"

namespace graphmill::parallel {

// Whether the node may be the gradient of a sum: a Tile or an Expand that, unlike a fill, starts from no
// scalar.
bool is_spread(const Node& node);

// The nodes that make rows of a constant shape from whole values.
struct RowMakers {
  // The batch's axis in the result of each.
  std::unordered_map<const Node*, std::optional<int>> axes;
  // Of two spreads in a row that could each be along the batch, whether that is the second.
  bool prefers_last_spread = false;
};

// Adds the Tile and Expand nodes that spread the gradient of a sum over the batch, and the Random nodes that
// stand for examples, such as a GAN's noise. `shaping` has the values that shape variables.
void find_row_makers(const Graph& graph, const GraphPlan& plan, const BatchSize& batch,
                     const std::unordered_set<const Value*>& shaping, RowMakers& makers);

}  // namespace graphmill::parallel
