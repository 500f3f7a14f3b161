// How much arithmetic and memory traffic a step stands for.
#pragma once

#include "plan/program.h"

namespace graphmill {

struct Work {
  // As Op::flops counts them. Moving data is none.
  double flops = 0;
  // Each input and output once.
  double bytes = 0;
};

// For the shapes in the context, once the step has run. That of its subprograms is left out.
Work work_of(const Step& step, const KernelContext& context);

}  // namespace graphmill
