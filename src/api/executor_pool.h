// Lends each run of a program an executor, so that threads can share the program.
#pragma once

#include "base/fork.h"
#include "runtime/executor.h"

namespace graphmill {

class ExecutorPool {
 public:
  // The program must outlive the pool. The limits are those of every run.
  ExecutorPool(const Program& program, int threads, const RunLimits& limits)
      : program_(program), threads_(threads), limits_(limits) {}
  ExecutorPool(const ExecutorPool&) = delete;
  ExecutorPool& operator=(const ExecutorPool&) = delete;

  std::vector<Tensor> run(State& state, std::span<const Tensor> feeds, RunOptions options);
  // Frees the executors that are not running, and returns their pages to the system.
  void clear();

 private:
  std::unique_ptr<Executor> take();
  void give_back(std::unique_ptr<Executor> executor);

  const Program& program_;
  int threads_;
  RunLimits limits_;
  std::mutex& mutex_ = brief_mutex_for(this);
  std::vector<std::unique_ptr<Executor>> idle_;
};

}  // namespace graphmill
