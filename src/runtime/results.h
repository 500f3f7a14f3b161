// Hands a root program's results to the caller: in tensors of their own, or in the caller's buffers.
#pragma once

#include "runtime/program_run.h"

namespace graphmill {

// Checks the buffers against a bound program, and lists those that kernels may write, as ProgramRun::begin
// takes them.
void choose_destinations(const ProgramRun& run, std::span<const Tensor> feeds,
                         std::span<const TensorView> buffers, std::vector<void*>& destinations);

// No two results share memory. One that has a buffer lies there, and does not own its elements.
std::vector<Tensor> collect_results(ProgramRun& run, std::span<const TensorView> buffers);

}  // namespace graphmill
