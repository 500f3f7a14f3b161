// Turns a training step that was written for one process into the step of one rank among many.
#pragma once

#include <functional>
#include <set>

#include "ops/data/ops.h"
#include "passes/pass.h"

namespace graphmill {

// An iterator whose elements the host is to feed, since it alone knows which are this rank's.
struct SharedRead {
  IteratorAttributes iterator;
  // One for each component.
  std::vector<std::string> inputs;
};

// What the host asks of the pass, and learns from it. It serves one graph.
struct DataParallel {
  // The inputs that get a batch. Unset for all that have an axis.
  std::optional<std::set<std::string>> batched_inputs;
  // Edits the rank's step, for nodes that the batch could not be followed through. May be empty.
  std::function<void(Graph& graph)> finish;

  std::vector<SharedRead> reads;
  // Whether the graph holds the batch's size as a constant.
  bool has_fixed_batch = false;
};

namespace passes {
// For a root graph with structured control flow, and needs PassSettings::data_parallel. Fails if the graph is
// not fit for it.
extern const Pass data_parallel;
}  // namespace passes

}  // namespace graphmill
