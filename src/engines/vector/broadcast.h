// Breaks an elementwise op on broadcast tensors into runs, which simple loops can handle.
#pragma once

#include "engines/vector/loop_nest.h"

namespace graphmill::vector {

// An operand's elements for a stretch of the output: consecutive ones, or a single one that repeats.
struct Run {
  const void* data = nullptr;
  bool repeats = false;
};

using Runs = std::array<Run, most_operands>;

// Calls body(runs, target, count) for stretches that cover the float32 output once, on several threads if
// it is large. The inputs' elements have one or four bytes. An input with the output's shape may be the
// output.
void for_each_broadcast_run(Workers& workers, std::span<const TensorView* const> inputs,
                            const TensorView& output,
                            absl::FunctionRef<void(const Runs& runs, float* target, int64_t count)> body);

}  // namespace graphmill::vector
