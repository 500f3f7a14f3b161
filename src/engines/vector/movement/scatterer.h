// Writes updates to the slices that indices name.
#pragma once

#include "engines/vector/movement/picks.h"
#include "engines/vector/movement/scatter_loops.h"

namespace graphmill::vector {

// Without a loop, an update replaces its slice. The updates have a slice for each pick, or one for all.
// False if an index is bad, and then some updates may have been made.
bool scatter_picks(Workers& workers, const Picks& picks, CombineLoop loop, const TensorView& updates,
                   const TensorView& target);

}  // namespace graphmill::vector
