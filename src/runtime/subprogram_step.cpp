#include "runtime/subprogram_step.h"

#include <algorithm>
#include <array>

#include "ops/branching.h"
#include "ops/control_flow.h"
#include "runtime/shapes.h"

namespace graphmill {
namespace {

void copy_elements(const TensorView& source, void* target) {
  std::copy_n(source.as<std::byte>(), source.bytes(), static_cast<std::byte*>(target));
}

void deliver(const TensorView& result, int index, KernelContext& context) {
  copy_elements(result, context.allocate_output(index, result.shape).data);
}

}  // namespace

SubprogramStep::SubprogramStep(const Step& step, RunEnvironment& environment) {
  for (const Program& program : step.programs)
    runs.push_back(std::make_unique<ProgramRun>(program, std::array{&environment}));
  if (step.op == &ops::while_loop) variables_.resize(step.outputs.size());
}

void SubprogramStep::run(KernelContext& context) {
  if (variables_.empty()) {
    run_branch(context);
  } else {
    run_loop(context);
  }
}

void SubprogramStep::free_loans() {
  std::ranges::fill(variables_, LoopVariable{});
}

void SubprogramStep::run_branch(KernelContext& context) {
  ProgramRun& branch = *runs[chosen_branch(context.input(0), runs.size())];
  branch.run(context.inputs.subspan(1));
  for (int index = 0; index < context.output_count(); ++index) deliver(branch.result(index), index, context);
}

void SubprogramStep::run_loop(KernelContext& context) {
  ProgramRun& condition = *runs[0];
  ProgramRun& body = *runs[1];
  arguments_.assign(context.inputs.begin(), context.inputs.end());
  for (size_t index = 0; index < variables_.size(); ++index) {
    variables_[index].value = *arguments_[index];
    arguments_[index] = &variables_[index].value;
  }
  for (condition.run(arguments_); holds(condition.result(0)); condition.run(arguments_)) {
    context.resources->stop_if_cancelled();
    body.run(arguments_);
    carry_results(body);
  }
  for (int index = 0; index < context.output_count(); ++index)
    deliver(variables_[index].value, index, context);
}

// A result that the body computed is taken in exchange for a block of ours, and not copied.
void SubprogramStep::carry_results(ProgramRun& body) {
  for (size_t index = 0; index < variables_.size(); ++index) {
    LoopVariable& variable = variables_[index];
    const TensorView& result = body.result(index);
    if (BlockPool::Loan* loan = body.loan_of_result(index)) {
      loan->swap(variable.next);
    } else {
      copy_elements(result, variable.next.reserve(result.bytes()));
    }
    // The old block is not written before the next trip, so later results may still be read from it.
    variable.current.swap(variable.next);
    variable.value.data = variable.current.memory.get();
    if (!same_shape(variable.value.shape, result.shape)) variable.value.shape = result.shape;
  }
}

}  // namespace graphmill
