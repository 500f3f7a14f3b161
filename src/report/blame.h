// Finds where two programs for one model part. It watches their steps as they are, since fetching inner
// values would change what is fused, and so might hide the fault.
#pragma once

#include "report/verification.h"

namespace graphmill {

// Both programs must be fresh, and take these feeds. `result` names an output or variable that differs, and
// is empty if the faulty one fails. Gives the user's nodes behind the first wrong step, or none if that is
// unknown.
std::vector<std::string> blame_nodes(const CompiledModel& faulty, const CompiledModel& sound,
                                     const NamedTensors& feeds, const std::string& result,
                                     const VerifyOptions& options);

}  // namespace graphmill
