// A compiled model that any number of threads may run at once.
#pragma once

#include "api/executor_pool.h"
#include "api/model.h"

namespace graphmill {

class LoadedModel {
 public:
  LoadedModel(CompiledModel compiled, int threads, const RunLimits& limits);

  const CompiledModel& compiled() const { return compiled_; }
  const std::vector<NamedType>& inputs() const { return inputs_; }
  const std::vector<NamedType>& outputs() const { return outputs_; }

  // The results come in the order of the outputs.
  std::vector<Tensor> run(const NamedTensors& feeds, RunOptions options = {}) const;
  // For feeds that have the order and the element types of the inputs.
  std::vector<Tensor> run_arranged(std::span<const Tensor> feeds, RunOptions options = {}) const;
  // For RunOptions::result_buffers. An unknown or repeated name is an error.
  std::vector<TensorView> arrange_buffers(const NamedTensors& buffers) const;
  // Frees the working memory that no run is using.
  void release_memory() const { executors_.clear(); }

 private:
  CompiledModel compiled_;
  std::vector<NamedType> inputs_;
  std::vector<NamedType> outputs_;
  mutable ExecutorPool executors_;
};

std::vector<NamedType> types_of(const Program& program, std::span<const Port> ports);

}  // namespace graphmill
