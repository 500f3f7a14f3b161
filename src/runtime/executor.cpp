#include "runtime/executor.h"

#include <algorithm>

#include "base/error_context.h"
#include "runtime/results.h"
#include "runtime/shapes.h"

namespace graphmill {

class Executor::Run {
 public:
  Run(const Program& program, int threads)
      : environment_{Workers(threads), Resources(*program.state), {}},
        reads_(reads_to_peek_at(program)),
        root_(program, environment_) {
    environment_.resources.threads = threads;
  }

  void bind(std::span<const Tensor> feeds) {
    const std::unique_lock turn = take_turn();
    peek();
    bind_anew(feeds);
  }

  std::vector<Tensor> run(std::span<const Tensor> feeds, const RunOptions& options) {
    const std::unique_lock turn = take_turn();
    begin_run(options);
    peek();
    if (!is_bound_to(feeds)) bind_anew(feeds);
    choose_destinations(root_, feeds, options.result_buffers, destinations_);
    arguments_.clear();
    for (const Tensor& feed : feeds) arguments_.push_back(&feed);
    root_.run(arguments_, destinations_);
    // Results come last, since they may go over a feed that a summary shows.
    if (options.summaries != nullptr) report_summaries(*options.summaries);
    std::vector<Tensor> results = collect_results(root_, options.result_buffers);
    environment_.resources.end_run();
    return results;
  }

  ProgramRun& root() { return root_; }

 private:
  std::unique_lock<std::mutex> take_turn() const {
    return root_.program.has_effects ? std::unique_lock(root_.program.state->turn)
                                     : std::unique_lock<std::mutex>();
  }

  // Also clears away what a failed run has left.
  void begin_run(const RunOptions& options) {
    Resources& resources = environment_.resources;
    resources.end_run();
    resources.summaries.clear();
    resources.is_cancelled = nullptr;
    // A reference, since a copy may allocate.
    if (options.is_cancelled) resources.is_cancelled = std::cref(options.is_cancelled);
  }

  void peek() {
    for (PeekedRead& read : reads_) {
      const Step& step = *read.step;
      with_context(step.description, [&] {
        auto shapes =
            step.op->peek_shapes(step.attributes, *root_.program.state, environment_.resources.threads);
        if (!shapes) fail(ErrorKind::end_of_data, "the data is exhausted");
        is_bound_ = is_bound_ && *shapes == read.shapes;
        read.shapes = std::move(*shapes);
      });
    }
  }

  bool is_bound_to(std::span<const Tensor> feeds) const {
    return is_bound_ &&
           std::ranges::equal(feeds, bound_feeds_, [](const Tensor& feed, const TensorView& bound) {
             return feed.type == bound.type && feed.shape == bound.shape;
           });
  }

  void bind_anew(std::span<const Tensor> feeds) {
    is_bound_ = false;
    environment_.bindings = bind_symbols(root_.program, feeds, reads_);
    bound_feeds_.assign(feeds.begin(), feeds.end());
    root_.bind();
    is_bound_ = true;
  }

  void report_summaries(std::vector<Summary>& summaries) {
    for (const SummaryPort& port : root_.program.summaries)
      summaries.push_back({port.name, port.kind, Tensor::copy_of(root_.values[port.slot])});
    std::ranges::move(environment_.resources.summaries, std::back_inserter(summaries));
  }

  RunEnvironment environment_;
  bool is_bound_ = false;
  std::vector<TensorView> bound_feeds_;
  std::vector<PeekedRead> reads_;
  std::vector<const TensorView*> arguments_;
  std::vector<void*> destinations_;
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
