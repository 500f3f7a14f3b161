// Runs an If, a Case or a While whose subgraphs are compiled.
#pragma once

#include "plan/loop_counter.h"
#include "runtime/program_run.h"

namespace graphmill {

class LoopCollector;

class SubprogramStep {
 public:
  SubprogramStep(const Step& step, RunEnvironment& environment);

  void run(KernelContext& context);
  void free_pooled_blocks();

  // One for each of the step's programs.
  std::vector<std::unique_ptr<ProgramRun>> runs;

 private:
  // A trip's results may lie in any of its arguments, so they go to `next` until all are safe.
  struct LoopVariable {
    TensorView value;
    BlockPool::PooledBlock current;
    BlockPool::PooledBlock next;
  };

  void run_branch(KernelContext& context);
  void run_loop(KernelContext& context);
  void run_counted_trips(const LoopCounter& counter, LoopCollector& collector);
  void carry_result(ProgramRun& body, size_t index);
  void collect_if_due(LoopCollector& collector) const;

  const RunEnvironment& environment_;
  std::optional<LoopCounter> counter_;
  std::vector<LoopVariable> variables_;
  std::vector<const TensorView*> arguments_;
};

}  // namespace graphmill
