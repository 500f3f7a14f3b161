// What --disable can name.
#pragma once

#include "pipeline/pipeline.h"

namespace graphmill {

struct OptionalParts {
  // The built-in ones in the order of their first runs, and then the extra ones.
  std::vector<std::string> passes;
  std::vector<std::string> families;
};

OptionalParts optional_parts(const PipelineOptions& options);
// Fails if the options disable anything else.
void check_disabled_parts(const PipelineOptions& options);

}  // namespace graphmill
