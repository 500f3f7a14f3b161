// One program's binding and memory, and the loop over its steps. A subprogram has its own, on the root's
// symbols, workers and resources.
#pragma once

#include "plan/arena.h"
#include "runtime/block_pool.h"
#include "runtime/late_shapes.h"

namespace graphmill {

class SubprogramStep;

struct RunEnvironment {
  Workers workers;
  Resources resources;
  Bindings bindings;
};

using Arguments = std::span<const TensorView* const>;

class ProgramRun final : private KernelContext {
 public:
  ProgramRun(const Program& program, RunEnvironment& environment);
  ~ProgramRun() override;

  // Works out the static shapes for the environment's symbols, and plans their memory. Subprograms wait until
  // they run, since what does not fit is no error in a branch that is not taken.
  void bind();
  void bind_once() {
    if (!is_bound_) bind();
  }
  // For when the symbols have changed.
  void unbind() { is_bound_ = false; }

  // Binds if need be. The results stay valid until the next run, and may lie in the arguments.
  // `destinations` is empty or has one for each result: memory of its size to compute it in, or null. A
  // result that has no buffer of its own, or is sized while running, does not go there.
  void run(Arguments arguments, std::span<void* const> destinations = {});
  const TensorView& result(size_t index) const { return values[program.outputs[index].slot]; }
  // The memory that the result has to itself, which the caller may take or exchange. Otherwise null.
  BlockPool::Loan* loan_of_result(size_t index);

  // The runs of the steps' subprograms.
  std::vector<ProgramRun*> children() const;

  const Program& program;
  // One for each slot.
  std::vector<TensorView> values;
  // One for each buffer, and then for each step's scratch.
  std::vector<Block> blocks;
  ArenaSizes sizes;

 private:
  // What a step needs on every run, in one place.
  struct BoundStep {
    const Step* planned = nullptr;
    std::vector<const TensorView*> inputs;
    std::span<TensorView> outputs;
    // Set where the shapes are static and there is work to do.
    const Kernel* ready_kernel = nullptr;
    size_t scratch_offset = 0;
    std::unique_ptr<LateShapes> late_shapes;
    std::unique_ptr<SubprogramStep> subprograms;
  };

  void take_arguments(Arguments arguments);
  void provide_memory(std::span<void* const> destinations);
  void enter(const BoundStep& step);
  bool has_work() const;
  void run_step(BoundStep& step);
  void run_late_step(BoundStep& step);
  const TensorView& allocate_output(int index, const Shape& shape) override;

  bool is_bound_ = false;
  bool has_arena_ = false;
  std::vector<BoundStep> steps_;
  const Step* step_ = nullptr;
  BlockPool::Loan arena_;
  BlockPool pool_;
  // One of each for each buffer.
  std::vector<void*> memory_;
  std::vector<BlockPool::Loan> loans_;
  // The buffers that hold results: static ones with their bytes, and those from the pool.
  std::vector<std::pair<int, size_t>> static_results_;
  std::vector<int> pooled_results_;
  // Whether each input's shape in `values` is known to suit its type.
  std::vector<char> is_input_checked_;
};

}  // namespace graphmill
