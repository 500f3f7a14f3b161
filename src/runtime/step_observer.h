// Watches the steps of a run, for profiles, dumps and checks.
#pragma once

#include "plan/program.h"

namespace graphmill {

class ProgramRun;

// Also sees the steps of subprograms, between the calls for the step that owns them. Streams with threads of
// their own call it side by side. An error that it throws fails the run, in the step's name.
class StepObserver {
 public:
  virtual ~StepObserver() = default;

  // The outputs of a late step have no shapes or memory yet.
  virtual void before(const ProgramRun& /*run*/, const Step& /*step*/, const KernelContext& /*context*/) {}
  // An input that the step took over in place is lost by now, and a packed one has no elements.
  virtual void after(const ProgramRun& /*run*/, const Step& /*step*/, const KernelContext& /*context*/) {}
};

}  // namespace graphmill
