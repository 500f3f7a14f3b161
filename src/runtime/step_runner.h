// Runs the steps of one stream of one program, and is what their kernels see.
#pragma once

#include "runtime/late_shapes.h"
#include "runtime/program_run.h"
#include "runtime/weight_cache.h"

namespace graphmill {

class SubprogramStep;
struct Variable;

// What a step needs on every run, in one place.
struct ProgramRun::BoundStep {
  const Step* planned = nullptr;
  StepRunner* runner = nullptr;
  std::vector<const TensorView*> inputs;
  std::span<TensorView> outputs;
  // Set where the shapes are static and there is work to do.
  const Kernel* ready_kernel = nullptr;
  size_t scratch_offset = 0;
  int64_t row_stride = 0;
  bool is_for_first_run = false;
  std::unique_ptr<LateShapes> late_shapes;
  std::unique_ptr<SubprogramStep> subprograms;
  // A step with subgraphs leaves it to the update inside.
  bool updates = false;
  // A read whose output is the variable's own memory.
  bool shows_variable = false;
  // The one that it shows or computes into, from its first run with the present state on.
  const Variable* variable = nullptr;
  // Set where input 1 comes from a variable.
  std::unique_ptr<WeightCache> weight_cache;
  // The later step's cache that its output is for.
  const WeightCache* feeds = nullptr;
};

class ProgramRun::StepRunner final : private KernelContext {
 public:
  StepRunner(ProgramRun& run, RunEnvironment& environment);

  void adopt_resources() { resources = &*environment_.resources; }
  // Readies the step for the present shapes, and returns the bytes of scratch that it needs.
  size_t bind(BoundStep& step);
  void run(BoundStep& step);

  // For the buffers that this stream's steps make.
  BlockPool pool;

 private:
  void enter(const BoundStep& step);
  void perform(BoundStep& step);
  bool has_work() const;
  void dispatch(BoundStep& step);
  void run_kernel(BoundStep& step);
  const Variable& variable_of(BoundStep& step, const std::string& name);
  void show_variable(BoundStep& step);
  void run_late_step(BoundStep& step);
  bool take_over_spare_input(const Shape& shape);
  bool is_from_pool(int buffer) const;
  const TensorView& allocate_output(int index, const Shape& shape) override;

  ProgramRun& run_;
  const Program& program_;
  RunEnvironment& environment_;
  const Step* step_ = nullptr;
};

}  // namespace graphmill
