#include "runtime/subprogram_step.h"

#include <algorithm>
#include <array>

#include "ir/object_heap.h"
#include "ops/control/branching.h"
#include "ops/control/control_flow.h"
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

SubprogramStep::SubprogramStep(const Step& step, RunEnvironment& environment) : environment_(environment) {
  for (const Program& program : step.programs)
    runs.push_back(std::make_unique<ProgramRun>(program, std::array{&environment}));
  if (step.op != &ops::while_loop) return;
  variables_.resize(step.outputs.size());
  counter_ = find_loop_counter(step);
}

void SubprogramStep::run(KernelContext& context) {
  if (variables_.empty()) {
    run_branch(context);
  } else {
    run_loop(context);
  }
}

void SubprogramStep::free_pooled_blocks() {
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
  LoopCollector collector(context.resources->heap());
  for (condition.run(arguments_); holds(condition.result(0)); condition.run(arguments_)) {
    // An observer is shown every step.
    if (counter_ && environment_.observer == nullptr) {
      run_counted_trips(*counter_, collector);
      break;
    }
    stop_if_cancelled();
    body.run(arguments_);
    for (size_t index = 0; index < variables_.size(); ++index) carry_result(body, index);
    collect_if_due(collector);
  }
  for (int index = 0; index < context.output_count(); ++index)
    deliver(variables_[index].value, index, context);
}

// The condition has run once, so its arguments are checked and its limit is in place.
void SubprogramStep::run_counted_trips(const LoopCounter& counter, LoopCollector& collector) {
  ProgramRun& body = *runs[1];
  const int steps = static_cast<int>(body.program.steps.size());
  const int64_t limit = runs[0]->values[counter.limit_slot].integer_at(0);
  LoopVariable& variable = variables_[counter.variable];
  TensorView& count = variable.value;
  const int64_t first = count.integer_at(0);
  count.data = variable.current.reserve(count.bytes());
  for (int64_t trip = first;; ++trip) {
    if (count.type == ElementType::int32) {
      *count.as<int32_t>() = static_cast<int32_t>(trip);
    } else {
      *count.as<int64_t>() = trip;
    }
    if (trip == limit) return;
    stop_if_cancelled();
    body.begin(arguments_, {});
    for (int step = 0; step < steps; ++step) {
      if (step != counter.increment_step) body.run_step(step);
    }
    for (size_t index = 0; index < variables_.size(); ++index) {
      if (index != counter.variable) carry_result(body, index);
    }
    collect_if_due(collector);
  }
}

inline void SubprogramStep::collect_if_due(LoopCollector& collector) const {
  if (collector.is_due()) collector.collect(std::span(arguments_).first(variables_.size()));
}

// A result that the body computed is taken in exchange for a block of ours, and not copied.
void SubprogramStep::carry_result(ProgramRun& body, size_t index) {
  LoopVariable& variable = variables_[index];
  const TensorView& result = body.result(index);
  if (BlockPool::PooledBlock* pooled = body.pooled_of_result(index)) {
    pooled->swap(variable.next);
  } else {
    copy_elements(result, variable.next.reserve(result.bytes()));
  }
  // The old block is not written before the next trip, so later results may still be read from it.
  variable.current.swap(variable.next);
  variable.value.data = variable.current.memory.get();
  if (!same_shape(variable.value.shape, result.shape)) variable.value.shape = result.shape;
}

}  // namespace graphmill
