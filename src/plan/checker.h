// Proves a memory plan safe. It shares no reasoning with the planner: it replays the steps, and looks only at
// which bytes each one reads and writes.
#pragma once

#include "plan/arena.h"
#include "plan/program.h"

namespace graphmill {

// `shapes` has one for each slot, and `blocks` one for each buffer and then for each step's scratch. Fails,
// naming the step and the value, if a step may destroy bytes that are still needed or write out of bounds, or
// if no event orders two steps of different streams that touch the same bytes.
void check_plan(const Program& program, std::span<const Shape> shapes, std::span<const Block> blocks,
                size_t arena_bytes);

}  // namespace graphmill
