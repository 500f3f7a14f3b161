// Work that depends only on constants and sizes, such as position ids and anchors, is done once for a
// binding.
#pragma once

#include "plan/memory_layout.h"

namespace graphmill {

// Keeps the invariant buffers that other steps read, up to that many bytes, and leaves the steps behind them
// to the first run. What is not kept is computed on every run, from what is.
void keep_invariant_values(const Program& program, size_t spare_bytes, MemoryLayout& layout);

}  // namespace graphmill
