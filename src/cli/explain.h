// What `explain` finds, for the command and for Python.
#pragma once

#include "cli/job.h"
#include "runtime/executor.h"

namespace graphmill {

struct ExplainedModel {
  std::string text;
  std::string json;
  // Empty unless it is asked for.
  std::string page;
};

// `run_options` are for the runs of a profile.
ExplainedModel explain_model(const Options& options, const NamedTensors& feeds, bool wants_page,
                             const RunOptions& run_options);

}  // namespace graphmill
