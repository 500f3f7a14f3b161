#include "runtime/executor.h"

#include <algorithm>

#include "runtime/program_run.h"
#include "runtime/shapes.h"

namespace graphmill {

class Executor::Run {
 public:
  Run(const Program& program, int threads)
      : environment_{Workers(threads), Resources(*program.state), {}}, root_(program, environment_) {}

  void bind(std::span<const Tensor> feeds) {
    is_bound_ = false;
    environment_.bindings = bind_symbols(root_.program, feeds);
    bound_feeds_.assign(feeds.begin(), feeds.end());
    root_.bind();
    is_bound_ = true;
  }

  std::vector<Tensor> run(std::span<const Tensor> feeds, const RunOptions& options) {
    environment_.resources.is_cancelled = options.is_cancelled;
    if (!is_bound_to(feeds)) bind(feeds);
    std::unique_lock turn(root_.program.state->turn, std::defer_lock);
    if (root_.program.has_effects) turn.lock();
    environment_.resources.end_run();
    arguments_.clear();
    for (const Tensor& feed : feeds) arguments_.push_back(&feed);
    root_.run(arguments_);
    std::vector<Tensor> results = collect_results();
    environment_.resources.end_run();
    return results;
  }

  ProgramRun& root() { return root_; }

 private:
  bool is_bound_to(std::span<const Tensor> feeds) const {
    return is_bound_ &&
           std::ranges::equal(feeds, bound_feeds_, [](const Tensor& feed, const TensorView& bound) {
             return feed.type == bound.type && feed.shape == bound.shape;
           });
  }

  // The first output in a result buffer takes it. Any other is copied, so that no two results share memory.
  std::vector<Tensor> collect_results() {
    const Program& program = root_.program;
    std::vector<Tensor> results;
    results.reserve(program.outputs.size());
    for (size_t index = 0; index < program.outputs.size(); ++index) {
      const TensorView& value = root_.result(index);
      BlockPool::Loan* loan = root_.loan_of_result(index);
      const Buffer& buffer = program.buffers[program.slots[program.outputs[index].slot].buffer];
      const bool is_whole =
          loan != nullptr && buffer.storage == Storage::result && value.type != ElementType::string;
      results.push_back(is_whole ? Tensor{value, std::exchange(*loan, {}).memory} : Tensor::copy_of(value));
    }
    return results;
  }

  RunEnvironment environment_;
  bool is_bound_ = false;
  std::vector<TensorView> bound_feeds_;
  std::vector<const TensorView*> arguments_;
  ProgramRun root_;
};

Executor::Executor(const Program& program, int threads) : run_(std::make_unique<Run>(program, threads)) {}

Executor::~Executor() = default;

std::vector<Tensor> Executor::run(std::span<const Tensor> feeds, const RunOptions& options) {
  return run_->run(feeds, options);
}

void Executor::bind(std::span<const Tensor> feeds) {
  run_->bind(feeds);
}

MemoryLayouts Executor::memory_layouts() {
  MemoryLayouts layouts;
  std::vector<ProgramRun*> waiting = {&run_->root()};
  while (!waiting.empty()) {
    ProgramRun& run = *waiting.back();
    waiting.pop_back();
    try {
      run.bind_once();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::internal) throw;
      continue;
    }
    MemoryLayout& layout = layouts[&run.program] = {{}, run.blocks, run.sizes};
    for (const TensorView& value : run.values) layout.shapes.push_back(value.shape);
    std::ranges::copy(run.children(), std::back_inserter(waiting));
  }
  return layouts;
}

}  // namespace graphmill
