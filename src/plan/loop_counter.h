// Finds the counter of a While that is a plain for loop, so that the executor can count its trips itself.
#pragma once

#include "plan/program.h"

namespace graphmill {

// The condition is `counter < limit` and nothing more, and the body adds one to the counter. Both are scalars
// of int32 or int64, and the limit is a constant or a capture.
struct LoopCounter {
  // Its position among the loop's variables.
  size_t variable = 0;
  // In the condition's program.
  int limit_slot = absent;
  // The step of the body that adds one. Nothing but the next trip reads its result.
  int increment_step = 0;
};

std::optional<LoopCounter> find_loop_counter(const Step& loop);

}  // namespace graphmill
