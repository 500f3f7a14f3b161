// Breaks an elementwise op on broadcast tensors into runs, which simple loops can handle.
#pragma once

#include "engines/vector/elementwise/element_loop.h"
#include "engines/vector/loop_nest.h"

namespace graphmill::vector {

constexpr int max_run_operands = 8;
using Runs = std::array<Run, max_run_operands>;
using RunBody = absl::FunctionRef<void(const Runs& runs, float* target, int64_t count)>;

// A few stretches of this many floats fit the first-level cache together.
constexpr int64_t longest_tile = 1024;

// What a body does with each element.
struct RunWork {
  int64_t operations = 1;
  // Whether no run may be longer than longest_tile.
  bool needs_tiles = false;
};

// Calls the body for stretches that cover the float32 output once, on several threads if it is large. The
// inputs' elements have one or four bytes. An input with the output's shape may be the output.
void for_each_broadcast_run(Workers& workers, std::span<const TensorView* const> inputs,
                            const TensorView& output, RunBody body, RunWork work = {});

}  // namespace graphmill::vector
