// Decides where a program uses a variable's own memory, and so saves a copy.
#pragma once

#include "plan/streams.h"

namespace graphmill {

// For each step, whether it is a read whose value, with its views, is done with before the variable changes.
// `origins` has for each slot the one that it is a view of, or itself.
std::vector<bool> find_reads_in_place(const Program& program, const StreamOrder& order,
                                      std::span<const int> origins);

// Sets Step::assigned_variable, once the buffers are known. `last_needs` has the last step that needs each
// slot.
void compute_assignments_in_place(Program& program, std::span<const int> last_needs);

}  // namespace graphmill
