// The passes that ask the target where each node runs.
#pragma once

#include "engines/target.h"
#include "passes/pass.h"

namespace graphmill::passes {

// Places the nodes that go to a device engine, ahead of the engines' passes. The rest are left to the host.
extern const Pass partition;
// Puts each node on the engine with the cheapest offer.
extern const Pass place;
// Makes effects, and work that starts on its own, wait for each EndOfSequence.
extern const Pass gate_end_of_sequence;
extern const Pass mark_in_place;

}  // namespace graphmill::passes
