// What the cursors of one iterator share. One thread uses it at a time, which need not be a run's.
#pragma once

#include <atomic>

#include "ops/data/dataset.h"

namespace graphmill::data {

// Whether a function, or one inside it, has a node for which `test` holds.
bool has_node(const Graph& function, bool (*test)(const Op&));
bool reads_variables(const Graph& function);

class Pipeline {
 public:
  using Counters = std::vector<std::pair<std::string, int64_t>>;

  // Takes from the model's State all that working without it needs.
  void prepare(State& model);

  // Fails if the function changes a variable. Reading one needs a run.
  Element call(const Subgraph& function, std::span<const Tensor> arguments,
               std::span<const Tensor> captures = {});
  // Where a file of this name is.
  std::string locate(const std::string& path);

  // Those of the functions' random ops.
  Counters counters();
  void set_counters(const Counters& counters);

  // Lets a search for an element that never comes be stopped.
  void stop_if_interrupted() {
    if (is_abandoned || ++steps_ % steps_between_polls == 0) poll();
  }
  // `run` is the run on whose thread the pipeline works from now on, or null.
  void work_for(const Resources* run) {
    run_ = run;
    steps_ = 0;
  }
  // Keeps a dataset that a function has made alive until the function has returned it.
  static void note_made(const Tensor& handle, State& state);

  std::atomic<bool> is_abandoned = false;

 private:
  struct Function {
    CompiledFunction code;
    bool reads_variables = false;
  };

  // A read that is cancelled loses its position, so only a long one is.
  static constexpr int64_t steps_between_polls = int64_t{1} << 18;

  void poll() const;
  Function& compiled(const Subgraph& graph);
  void lend_variables(bool lends);

  // The functions' own, so that they need no turn at the model's.
  State state_;
  std::map<Subgraph, Function> functions_;
  std::vector<Tensor> arguments_;
  const Resources* run_ = nullptr;
  int64_t steps_ = 0;
};

void transfer_counters(Pipeline::Counters& counters, Archive& archive);

}  // namespace graphmill::data
