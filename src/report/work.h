// How much arithmetic and memory traffic a step stands for.
#pragma once

#include "plan/program.h"

namespace graphmill {

struct Work {
  // As the op's definition has them, whatever the kernel does: a multiply-add is two, also in 8 bits, and a
  // function such as exp is one. Moving data is none.
  double flops = 0;
  // Each input and output once.
  double bytes = 0;
};

// For the shapes in the context, once the step has run. That of its subprograms is left out.
Work work_of(const Step& step, const KernelContext& context);

}  // namespace graphmill
