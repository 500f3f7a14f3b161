// Finds the summaries that can run along with a step without changing what the step does.
#pragma once

#include "import/tensorflow/naming.h"

namespace graphmill::tensorflow {

// Makes targets of those that need no further feed, iterator or update. Returns the others, each with the
// reason.
std::vector<std::string> select_summaries(const GraphFile& file, ResolvedRequest& resolved);

// A summary is reported, not serialised, so this fails on an output that would hold a summary's bytes.
void refuse_fetched_summaries(const GraphFile& file, const ResolvedRequest& resolved);

}  // namespace graphmill::tensorflow
