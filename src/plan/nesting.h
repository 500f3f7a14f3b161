// Puts buffers inside others, so that a Concat's inputs are computed in its output, and a Split's outputs are
// views of its input.
#pragma once

#include "plan/memory_layout.h"

namespace graphmill {

// Sets the blocks' hosts, and relieves the steps that are left with nothing to move. `live` has the bytes
// that are alive during each step, whose peak may grow by `spare_bytes`.
void nest_buffers(const Program& program, std::span<const TensorView> values, std::vector<int64_t> live,
                  size_t spare_bytes, MemoryLayout& layout);

}  // namespace graphmill
