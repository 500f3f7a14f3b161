#include "runtime/program_run.h"

#include <algorithm>

#include "ops/branching.h"
#include "ops/variables.h"
#include "runtime/shapes.h"
#include "runtime/subprogram_step.h"

namespace graphmill {

ProgramRun::ProgramRun(const Program& program, RunEnvironment& environment)
    : program(program),
      values(program.slots.size()),
      memory_(program.buffers.size()),
      loans_(program.buffers.size()) {
  workers = &environment.workers;
  resources = &environment.resources;
  bindings = &environment.bindings;
  for (size_t slot = 0; slot < values.size(); ++slot) {
    const Slot& planned = program.slots[slot];
    values[slot] = {planned.type.element, planned.type.constant_shape().value_or(Shape{}),
                    planned.constant.data};
    if (planned.constant.data != nullptr) memory_[planned.buffer] = planned.constant.data;
  }
  for (const Step& planned : program.steps) {
    BoundStep& step = steps_.emplace_back();
    step.planned = &planned;
    for (const int slot : planned.inputs) step.inputs.push_back(slot != absent ? &values[slot] : nullptr);
    // A step's outputs have neighbouring slots.
    step.outputs = std::span(values).subspan(planned.outputs.front(), planned.outputs.size());
    if (!planned.programs.empty()) {
      step.subprograms = std::make_unique<SubprogramStep>(planned, environment);
    } else if (planned.is_late) {
      step.late_shapes = std::make_unique<LateShapes>(program, planned);
    }
  }
  for (int index = 0; index < std::ssize(program.buffers); ++index) {
    const Buffer& buffer = program.buffers[index];
    if (buffer.storage == Storage::result) static_results_.emplace_back(index, 0);
    if (buffer.storage == Storage::pool && (!program.reuses_memory || buffer.last_step == std::ssize(steps_)))
      pooled_results_.push_back(index);
  }
}

ProgramRun::~ProgramRun() = default;

std::vector<ProgramRun*> ProgramRun::children() const {
  std::vector<ProgramRun*> runs;
  for (const BoundStep& step : steps_) {
    if (!step.subprograms) continue;
    for (const auto& run : step.subprograms->runs) runs.push_back(run.get());
  }
  return runs;
}

void ProgramRun::bind() {
  is_bound_ = has_arena_ = false;
  is_input_checked_.assign(program.inputs.size(), 0);
  bind_static_shapes(program, *bindings, values);
  for (ProgramRun* child : children()) child->unbind();
  for (auto& [buffer, bytes] : static_results_) bytes = values[program.buffers[buffer].slot].bytes();

  blocks.clear();
  for (const Buffer& buffer : program.buffers) {
    blocks.push_back({buffer.storage == Storage::arena ? values[buffer.slot].bytes() : 0, buffer.first_step,
                      buffer.last_step});
  }
  for (int index = 0; index < std::ssize(steps_); ++index) {
    BoundStep& step = steps_[index];
    enter(step);
    if (step.late_shapes) step.late_shapes->forget();
    step.ready_kernel = !step_->is_late && has_work() ? step_->kernel.get() : nullptr;
    blocks.push_back(
        {step.ready_kernel != nullptr ? step.ready_kernel->scratch_bytes(*this) : 0, index, index});
  }
  sizes = lay_out(blocks, program.reuses_memory);
  for (size_t index = 0; index < steps_.size(); ++index)
    steps_[index].scratch_offset = blocks[program.buffers.size() + index].offset;
  is_bound_ = true;
}

void ProgramRun::run(Arguments arguments, std::span<void* const> destinations) {
  bind_once();
  take_arguments(arguments);
  provide_memory(destinations);
  try {
    // A root program that has begun to change the state goes on to its end, unless a loop holds it up.
    bool may_stop = program.state && resources->is_cancelled;
    for (BoundStep& step : steps_) {
      step_ = step.planned;
      if (may_stop) resources->stop_if_cancelled();
      may_stop = may_stop && !step_->op->is_update;
      run_step(step);
    }
  } catch (Error& error) {
    error.add_context(step_->description);
    throw;
  }
}

BlockPool::Loan* ProgramRun::loan_of_result(size_t index) {
  const int slot = program.outputs[index].slot;
  BlockPool::Loan& loan = loans_[program.slots[slot].buffer];
  return loan.memory && loan.memory.get() == values[slot].data ? &loan : nullptr;
}

void ProgramRun::take_arguments(Arguments arguments) {
  for (size_t index = 0; index < arguments.size(); ++index) {
    const TensorView& argument = *arguments[index];
    const int slot = program.inputs[index].slot;
    TensorView& value = values[slot];
    if (is_input_checked_[index] == 0 || !same_shape(argument.shape, value.shape)) {
      require_argument({argument.type, dims_of(argument.shape)}, program.slots[slot].type, index, bindings);
      value.shape = argument.shape;
      is_input_checked_[index] = 1;
    }
    value.data = memory_[program.slots[slot].buffer] = argument.data;
  }
}

void ProgramRun::provide_memory(std::span<void* const> destinations) {
  if (!has_arena_) {
    arena_.reserve(sizes.arena_bytes);
    for (size_t index = 0; index < program.buffers.size(); ++index) {
      if (program.buffers[index].storage == Storage::arena)
        memory_[index] = static_cast<std::byte*>(arena_.memory.get()) + blocks[index].offset;
    }
    has_arena_ = true;
  }
  for (const auto& [buffer, bytes] : static_results_) memory_[buffer] = nullptr;
  for (size_t index = 0; index < destinations.size(); ++index) {
    const Slot& slot = program.slots[program.outputs[index].slot];
    const Buffer& buffer = program.buffers[slot.buffer];
    // A view may have narrower elements than the value that it shows, and so a weaker alignment.
    if (buffer.storage == Storage::result && slot.type.is_static() && memory_[slot.buffer] == nullptr &&
        values[buffer.slot].type == slot.type.element)
      memory_[slot.buffer] = destinations[index];
  }
  for (const auto& [buffer, bytes] : static_results_) {
    if (memory_[buffer] == nullptr) memory_[buffer] = loans_[buffer].reserve(bytes);
  }
  for (const int buffer : pooled_results_) pool_.give_back(loans_[buffer]);
}

void ProgramRun::enter(const BoundStep& step) {
  step_ = step.planned;
  inputs = step.inputs;
  outputs = step.outputs;
  fields = &step_->attributes;
}

bool ProgramRun::has_work() const {
  return step_->op->has_effects || std::ranges::any_of(outputs, [](const TensorView& output) {
           return std::ranges::count(output.shape, 0) == 0;
         });
}

void ProgramRun::run_step(BoundStep& step) {
  enter(step);
  for (const int slot : step_->outputs) values[slot].data = memory_[program.slots[slot].buffer];
  if (step.ready_kernel != nullptr) {
    if (step_->assigned_variable) {
      const auto& variable = resources->state.named<Variable>(*step_->assigned_variable);
      if (has_room(variable, output())) outputs[0].data = variable.value->data;
    }
    scratch = static_cast<std::byte*>(arena_.memory.get()) + step.scratch_offset;
    step.ready_kernel->run(*this);
  } else if (step.late_shapes) {
    run_late_step(step);
  } else if (step.subprograms) {
    step.subprograms->run(*this);
  }
  for (const int buffer : step_->releases) pool_.give_back(loans_[buffer]);
}

void ProgramRun::run_late_step(BoundStep& step) {
  const std::span<const std::optional<Shape>> shapes = step.late_shapes->for_inputs(inputs, *bindings);
  bool all_sized = true;
  for (int index = 0; index < output_count(); ++index) {
    if (shapes[index]) allocate_output(index, *shapes[index]);
    all_sized = all_sized && shapes[index].has_value();
  }
  if (!step_->kernel || (all_sized && !has_work())) return;
  const size_t scratch_bytes = step_->kernel->scratch_bytes(*this);
  BlockPool::Loan loan = scratch_bytes > 0 ? pool_.borrow(scratch_bytes) : BlockPool::Loan{};
  scratch = static_cast<std::byte*>(loan.memory.get());
  step_->kernel->run(*this);
  pool_.give_back(loan);
}

const TensorView& ProgramRun::allocate_output(int index, const Shape& shape) {
  TensorView& output = outputs[index];
  const Slot& slot = program.slots[step_->outputs[index]];
  if (!step_->is_view() && program.buffers[slot.buffer].storage == Storage::pool) {
    output.shape = shape;
    pool_.give_back(loans_[slot.buffer]);
    loans_[slot.buffer] = pool_.borrow(output.bytes());
    output.data = memory_[slot.buffer] = loans_[slot.buffer].memory.get();
  } else if (!same_shape(shape, output.shape)) {
    if (slot.type.is_static())
      require_expected({output.type, dims_of(shape)}, {output.type, dims_of(output.shape)});
    output.shape = shape;
  }
  return output;
}

}  // namespace graphmill
