#include "runtime/executor.h"

#include <algorithm>

#include "base/error_context.h"
#include "runtime/block_pool.h"
#include "runtime/shapes.h"

namespace graphmill {

class Executor::Run final : private KernelContext {
 public:
  Run(const Program& program, int threads)
      : values(program.slots.size()),
        program_(program),
        workers_(threads),
        resources_(*program.state),
        memory_(program.buffers.size()),
        loans_(program.buffers.size()),
        results_(program.buffers.size()) {
    workers = &workers_;
    resources = &resources_;
    bindings = &bindings_;
    for (size_t slot = 0; slot < values.size(); ++slot) {
      const Slot& planned = program.slots[slot];
      values[slot] = {planned.type.element, planned.type.constant_shape().value_or(Shape{}),
                      planned.constant.data};
      if (planned.constant.data != nullptr) memory_[planned.buffer] = planned.constant.data;
    }
    for (const Step& step : program.steps) {
      std::vector<const TensorView*>& pointers = step_inputs_.emplace_back();
      for (const int slot : step.inputs) pointers.push_back(slot != absent ? &values[slot] : nullptr);
    }
  }

  void bind(std::span<const Tensor> feeds) {
    is_bound_ = false;
    bindings_ = bind_symbols(program_, feeds);
    for (size_t index = 0; index < feeds.size(); ++index)
      values[program_.inputs[index].slot].shape = feeds[index].shape;
    bind_static_shapes(program_, bindings_, values);

    blocks.clear();
    for (const Buffer& buffer : program_.buffers) {
      blocks.push_back({buffer.storage == Storage::arena ? values[buffer.slot].bytes() : 0, buffer.first_step,
                        buffer.last_step});
    }
    for (int index = 0; index < static_cast<int>(program_.steps.size()); ++index) {
      const Step& step = enter_step(index);
      const bool runs = step.kernel && !step.is_late && has_work();
      blocks.push_back({runs ? step.kernel->scratch_bytes(*this) : 0, index, index});
    }
    sizes = lay_out(blocks, program_.reuses_memory);
    is_bound_ = true;
  }

  std::vector<Tensor> run(std::span<const Tensor> feeds) {
    if (!is_bound_to(feeds)) bind(feeds);
    resources_.end_run();
    provide_memory(feeds);
    for (int index = 0; index < static_cast<int>(program_.steps.size()); ++index) {
      with_context(program_.steps[index].description, [&] { run_step(index); });
    }
    return collect_results();
  }

  // One for each slot.
  std::vector<TensorView> values;
  std::vector<Block> blocks;
  ArenaSizes sizes;

 private:
  bool is_bound_to(std::span<const Tensor> feeds) const {
    return is_bound_ &&
           std::ranges::equal(feeds, program_.inputs, [&](const Tensor& feed, const Port& input) {
             return feed.type == values[input.slot].type && feed.shape == values[input.slot].shape;
           });
  }

  void provide_memory(std::span<const Tensor> feeds) {
    if (!arena_.memory || arena_.capacity < sizes.arena_bytes) {
      arena_ = {};
      arena_ = {allocate_bytes(sizes.arena_bytes), sizes.arena_bytes};
    }
    for (size_t index = 0; index < feeds.size(); ++index) {
      const int slot = program_.inputs[index].slot;
      values[slot].data = memory_[program_.slots[slot].buffer] = feeds[index].data;
    }
    for (size_t index = 0; index < program_.buffers.size(); ++index) {
      const Buffer& buffer = program_.buffers[index];
      if (buffer.storage == Storage::arena) memory_[index] = in_arena(blocks[index]);
      if (buffer.storage == Storage::pool) pool_.give_back(loans_[index]);
      if (buffer.storage == Storage::result) {
        results_[index] = allocate_bytes(values[buffer.slot].bytes());
        memory_[index] = results_[index].get();
      }
    }
  }

  std::byte* in_arena(const Block& block) const {
    return static_cast<std::byte*>(arena_.memory.get()) + block.offset;
  }

  const Step& enter_step(int index) {
    step_ = &program_.steps[index];
    inputs = step_inputs_[index];
    // A step's outputs have neighbouring slots.
    outputs = std::span(values).subspan(step_->outputs.front(), step_->outputs.size());
    fields = &step_->attributes;
    return *step_;
  }

  bool has_work() const {
    return std::ranges::any_of(
        outputs, [](const TensorView& output) { return std::ranges::count(output.shape, 0) == 0; });
  }

  void run_step(int index) {
    const Step& step = enter_step(index);
    for (const int slot : step.outputs) values[slot].data = memory_[program_.slots[slot].buffer];
    if (step.is_late) {
      run_late_step(step);
    } else if (step.kernel && has_work()) {
      scratch = in_arena(blocks[program_.buffers.size() + index]);
      step.kernel->run(*this);
    }
    for (const int buffer : step.releases) pool_.give_back(loans_[buffer]);
  }

  void run_late_step(const Step& step) {
    const std::vector<TensorType> types = late_output_types(program_, step, bindings_, values);
    bool all_sized = true;
    for (int index = 0; index < output_count(); ++index) {
      const std::optional<Shape> shape = types[index].constant_shape();
      if (shape) allocate_output(index, *shape);
      all_sized = all_sized && shape.has_value();
    }
    if (!step.kernel || (all_sized && !has_work())) return;
    const size_t scratch_bytes = step.kernel->scratch_bytes(*this);
    BlockPool::Loan loan = scratch_bytes > 0 ? pool_.borrow(scratch_bytes) : BlockPool::Loan{};
    scratch = static_cast<std::byte*>(loan.memory.get());
    step.kernel->run(*this);
    pool_.give_back(loan);
  }

  const TensorView& allocate_output(int index, const Shape& shape) override {
    TensorView& output = outputs[index];
    const int buffer = program_.slots[step_->outputs[index]].buffer;
    output.shape = shape;
    if (step_->kernel && program_.buffers[buffer].storage == Storage::pool) {
      loans_[buffer] = pool_.borrow(output.bytes());
      output.data = memory_[buffer] = loans_[buffer].memory.get();
    }
    return output;
  }

  // The first output in a result buffer takes it. Any other is copied, so that no two results share memory.
  std::vector<Tensor> collect_results() {
    std::vector<Tensor> results;
    results.reserve(program_.outputs.size());
    for (const Port& output : program_.outputs) {
      const TensorView& value = values[output.slot];
      std::shared_ptr<void>& owner = results_[program_.slots[output.slot].buffer];
      const bool is_whole = owner && value.type != ElementType::string;
      results.push_back(is_whole ? Tensor{value, std::move(owner)} : Tensor::copy_of(value));
    }
    return results;
  }

  const Program& program_;
  Workers workers_;
  Resources resources_;
  Bindings bindings_;
  bool is_bound_ = false;
  const Step* step_ = nullptr;
  std::vector<std::vector<const TensorView*>> step_inputs_;
  BlockPool::Loan arena_;
  BlockPool pool_;
  // One of each for each buffer.
  std::vector<void*> memory_;
  std::vector<BlockPool::Loan> loans_;
  std::vector<std::shared_ptr<void>> results_;
};

Executor::Executor(const Program& program, int threads) : run_(std::make_unique<Run>(program, threads)) {}

Executor::~Executor() = default;

std::vector<Tensor> Executor::run(std::span<const Tensor> feeds) {
  return run_->run(feeds);
}

void Executor::bind(std::span<const Tensor> feeds) {
  run_->bind(feeds);
}

const ArenaSizes& Executor::arena_sizes() const {
  return run_->sizes;
}

const Shape& Executor::shape_of(int slot) const {
  return run_->values[slot].shape;
}

std::span<const Block> Executor::blocks() const {
  return run_->blocks;
}

}  // namespace graphmill
