// All that a run leaves on its threads, for the allocations and inner loops that no parameter reaches.
// RunBudget and Cancellation set it. Settings have no place here: they travel as parameters.
#pragma once

namespace graphmill {

class Cancellation;
class RunBudget;

// Each may be null.
struct RunContext {
  RunBudget* budget = nullptr;
  Cancellation* cancellation = nullptr;
  // The same, or null while it is postponed.
  Cancellation* heeded = nullptr;
};

inline constinit thread_local RunContext run_context;

}  // namespace graphmill
