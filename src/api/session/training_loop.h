// Repeats a step, and decides when its work is checked and saved.
#pragma once

#include <atomic>

#include "api/session/session.h"

namespace graphmill {

// What the loop needs of the session and the graph.
struct TrainedGraph {
  std::function<bool()> is_cancelled;
  // Sets `has_updated` before it changes a variable or a table.
  std::function<NamedTensors(const NamedTensors& feeds, std::vector<Summary>& summaries,
                             std::atomic<bool>& has_updated)>
      run;
  // Returns the session's steps, with this one.
  std::function<int64_t()> count_step;
  std::function<int64_t()> step_number;
  std::function<void(std::span<const Summary> summaries)> report;
  // Fails if training has made a variable infinite or NaN.
  std::function<void()> check_variables;
};

TrainResult repeat_step(const TrainedGraph& graph, const TrainOptions& options);

}  // namespace graphmill
