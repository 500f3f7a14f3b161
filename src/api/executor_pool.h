// Lends each run of a program an executor, so that threads can share the program.
#pragma once

#include "runtime/executor.h"

namespace graphmill {

class ExecutorPool {
 public:
  // The program must outlive the pool.
  ExecutorPool(const Program& program, int threads) : program_(program), threads_(threads) {}

  std::vector<Tensor> run(std::span<const Tensor> feeds, const RunOptions& options);
  // Frees the executors that are not running.
  void clear();

 private:
  std::unique_ptr<Executor> take();
  void give_back(std::unique_ptr<Executor> executor);

  const Program& program_;
  int threads_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Executor>> idle_;
};

}  // namespace graphmill
