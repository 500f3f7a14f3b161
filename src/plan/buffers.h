// Decides which values share a buffer, where each buffer is stored, and how long it lives.
#pragma once

#include "plan/program.h"

namespace graphmill {

// Fills in the buffers, each slot's buffer and each step's releases. A step's in_place_input comes in as a
// permission, and stays only where it is taken up.
void assign_buffers(Program& program);

// Why the step's output cannot have the buffer of that input, or null if it can.
const char* obstacle_to_taking_over(const Program& program, int step_index, int marked_input);

}  // namespace graphmill
