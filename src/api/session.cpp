#include "api/session.h"

#include <algorithm>
#include <atomic>

#include "api/call_queue.h"
#include "api/executor_pool.h"
#include "api/optional_parts.h"
#include "api/shared_state.h"
#include "api/start_limits.h"
#include "ops/control_flow.h"
#include "ops/variables.h"

namespace graphmill {
namespace {

// The variable named global_step that the graph updates. Empty if there is none.
std::string step_counter_of(const Graph& graph) {
  for (const Node* node : graph.ordered_nodes()) {
    if (const auto list = node->op().updated_variables) {
      for (const std::string& name : list(node->fields())) {
        if (name == "global_step" || name.ends_with("/global_step")) return name;
      }
    }
    for (const Subgraph& inner : subgraphs_of(*node)) {
      if (std::string name = step_counter_of(*inner); !name.empty()) return name;
    }
  }
  return {};
}

class SessionGraph {
 public:
  SessionGraph(Graph graph, SessionOptions options)
      : step_counter(step_counter_of(graph)), options_(std::move(options)), graph_(std::move(graph)) {}

  // Compiling uses the graph up, so a failure is kept.
  const std::shared_ptr<const CompiledModel>& build() {
    const std::lock_guard lock(mutex_);
    if (!compiled_ && !error_) {
      try {
        compiled_ = std::make_shared<CompiledModel>(compile(std::move(graph_), options_.pipeline));
        executors_.emplace(compiled_->program, options_.threads, options_.limits);
      } catch (...) {
        error_ = std::current_exception();
      }
    }
    if (error_) std::rethrow_exception(error_);
    return compiled_;
  }

  NamedTensors run(const NamedTensors& feeds, RunOptions options) {
    const Program& program = build()->program;
    std::vector<Tensor> values = executors_->run(arrange_feeds(program, feeds), std::move(options));
    NamedTensors results;
    results.reserve(values.size());
    for (size_t index = 0; index < values.size(); ++index)
      results.emplace_back(program.outputs[index].name, std::move(values[index]));
    return results;
  }

  void release_memory() {
    const std::lock_guard lock(mutex_);
    if (executors_) executors_->clear();
  }

  const std::string step_counter;

 private:
  const SessionOptions options_;
  std::mutex mutex_;
  Graph graph_;
  std::exception_ptr error_;
  std::shared_ptr<const CompiledModel> compiled_;
  std::optional<ExecutorPool> executors_;
};

}  // namespace

class Session::Parts {
 public:
  explicit Parts(SessionOptions options) : options_(std::move(options)) {
    check_disabled_parts(options_.pipeline);
    options_.pipeline.disabled.emplace_back(passes::freeze_variables.name);
  }

  GraphId insert(Graph graph) {
    graph.state = state;
    if (options_.prepare) options_.prepare(graph);
    auto added = std::make_shared<SessionGraph>(std::move(graph), options_);
    const std::lock_guard lock(mutex_);
    graphs_.emplace(next_id_, std::move(added));
    return next_id_++;
  }

  std::shared_ptr<SessionGraph> find(GraphId id, bool removes = false) {
    const std::lock_guard lock(mutex_);
    if (!graphs_.contains(id)) fail(ErrorKind::bad_input, "the session has no graph {}", id);
    return removes ? std::move(graphs_.extract(id).mapped()) : graphs_.at(id);
  }

  std::map<GraphId, std::shared_ptr<SessionGraph>> graphs() {
    const std::lock_guard lock(mutex_);
    return graphs_;
  }

  const RunLimits& limits() const { return options_.limits; }

  // Says whether cancel() has been called since this call.
  std::function<bool()> watch_for_cancel() {
    return [this, earlier = cancellations.load()] { return cancellations != earlier; };
  }

  NamedTensors run(SessionGraph& graph, const NamedTensors& feeds,
                   const std::function<bool()>& is_cancelled) {
    if (is_cancelled()) fail(ErrorKind::cancelled, "the run was cancelled");
    std::vector<Summary> summaries;
    NamedTensors results = graph.run(feeds, {.is_cancelled = is_cancelled, .summaries = &summaries});
    report(graph, summaries);
    return results;
  }

  // Returns the session's steps, with this one.
  int64_t count_step() {
    const std::lock_guard turn(state->turn);
    return ++record.steps;
  }

  int64_t step_number(const SessionGraph& graph) {
    const std::lock_guard turn(state->turn);
    if (graph.step_counter.empty()) return record.steps;
    const std::optional<Tensor>& value = state->named<Variable>(graph.step_counter).value;
    return value && value->size() == 1 && is_convertible(value->type) ? value->integer_at(0) : record.steps;
  }

  void report(const SessionGraph& graph, std::span<const Summary> summaries) {
    if (summaries.empty()) return;
    std::unique_lock lock(mutex_);
    const std::shared_ptr<const SummaryCallback> callback = on_summary_;
    lock.unlock();
    if (callback && *callback) (*callback)(step_number(graph), summaries);
  }

  void set_summary_callback(SummaryCallback callback) {
    // The old one is destroyed outside the lock.
    auto other = std::make_shared<const SummaryCallback>(std::move(callback));
    const std::lock_guard lock(mutex_);
    on_summary_.swap(other);
  }

  const std::shared_ptr<State> state = std::make_shared<State>();
  SessionRecord& record = record_of(*state);
  std::atomic<int64_t> cancellations = 0;
  // Checkpoints are written one at a time, but outside the state's turn.
  std::mutex file_mutex;
  std::optional<CallQueue> queue{std::in_place};

 private:
  SessionOptions options_;
  std::mutex mutex_;
  std::map<GraphId, std::shared_ptr<SessionGraph>> graphs_;
  GraphId next_id_ = 0;
  std::shared_ptr<const SummaryCallback> on_summary_;
};

Session::Session(SessionOptions options) : parts_(std::make_unique<Parts>(std::move(options))) {}

Session::~Session() {
  parts_->queue.reset();
}

Session::GraphId Session::add(const std::string& path, ImportRequest request) {
  request.state = parts_->state;
  const StartLimits limits(parts_->limits());
  return parts_->insert(load_graph(path, request));
}

Session::GraphId Session::add(Graph graph) {
  adopt_variables(*parts_->state, graph);
  return parts_->insert(std::move(graph));
}

std::shared_ptr<const CompiledModel> Session::build(GraphId graph) {
  return parts_->find(graph)->build();
}

void Session::remove(GraphId graph) {
  parts_->find(graph, true);
}

NamedTensors Session::run(GraphId graph, const NamedTensors& feeds, std::function<bool()> is_cancelled) {
  return parts_->run(*parts_->find(graph), feeds,
                     [by_session = parts_->watch_for_cancel(), by_caller = std::move(is_cancelled)] {
                       return by_session() || (by_caller && by_caller());
                     });
}

void Session::run_async(GraphId graph, NamedTensors feeds, Completion done) {
  parts_->queue->push([&parts = *parts_, found = parts_->find(graph),
                       is_cancelled = parts_->watch_for_cancel(), feeds = std::move(feeds),
                       done = std::move(done)] {
    NamedTensors results;
    std::exception_ptr error;
    try {
      results = parts.run(*found, feeds, is_cancelled);
    } catch (...) {
      error = std::current_exception();
    }
    if (done) done(std::move(results), error);
  });
}

TrainResult Session::train(GraphId graph, const TrainOptions& options) {
  if (options.most_steps.value_or(0) < 0 || options.summary_every < 1 || options.save_every < 0)
    fail(ErrorKind::bad_input, "step counts cannot be negative, and summaries need an interval of 1 or more");
  const std::function<bool()> is_cancelled = parts_->watch_for_cancel();
  const std::shared_ptr<SessionGraph> step = parts_->find(graph);
  step->build();
  TrainResult result;
  std::vector<Summary> summaries;
  // Unset at the end of the data.
  const auto run_step = [&]() -> std::optional<NamedTensors> {
    const std::optional<NamedTensors> feeds = options.next_feeds ? options.next_feeds() : NamedTensors();
    if (!feeds) return std::nullopt;
    try {
      summaries.clear();
      return step->run(*feeds, {.summaries = &summaries});
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::end_of_data) return std::nullopt;
      throw;
    }
  };
  bool is_saved = false;
  while (result.steps != options.most_steps) {
    if (is_cancelled() || (options.should_stop && options.should_stop(result.steps))) {
      result.stopped_by = StopReason::cancelled;
      break;
    }
    const std::optional<NamedTensors> results = run_step();
    if (!results) {
      result.stopped_by = StopReason::end_of_data;
      break;
    }
    ++result.steps;
    const int64_t total = parts_->count_step();
    if (options.on_step) options.on_step(*results, summaries);
    if (total % options.summary_every == 0) parts_->report(*step, summaries);
    is_saved = options.on_save && options.save_every > 0 && total % options.save_every == 0;
    if (is_saved) options.on_save(parts_->step_number(*step));
  }
  if (options.on_save && !is_saved) options.on_save(parts_->step_number(*step));
  return result;
}

void Session::cancel() {
  ++parts_->cancellations;
}

void Session::release_memory() {
  for (const auto& [id, graph] : parts_->graphs()) graph->release_memory();
}

void Session::on_summary(SummaryCallback callback) {
  parts_->set_summary_callback(std::move(callback));
}

std::vector<NamedType> Session::variables() const {
  const std::lock_guard turn(parts_->state->turn);
  std::vector<NamedType> found;
  for (const auto& [name, variable] : parts_->state->all<Variable>()) {
    if (variable->value) found.push_back({name, {variable->value->type, dims_of(variable->value->shape)}});
  }
  return found;
}

Tensor Session::read_variable(const std::string& name) const {
  const std::lock_guard turn(parts_->state->turn);
  const std::optional<Tensor>& value = parts_->state->named<Variable>(name).value;
  if (value) return Tensor::copy_of(*value);
  if (parts_->record.layout.variables.contains(name))
    fail(ErrorKind::bad_input, "variable '{}' is uninitialised", name);
  fail(ErrorKind::bad_input, "the session has no variable '{}'", name);
}

void Session::write_variable(const std::string& name, const Tensor& value) {
  if (name.empty() || value.type == ElementType::handle)
    fail(ErrorKind::bad_input, "a variable needs a name, and cannot hold a handle");
  const std::lock_guard turn(parts_->state->turn);
  const TensorType& declared =
      *parts_->record.layout.declare(name, TensorType{value.type, dims_of(value.shape)}).type;
  const Tensor converted = convert_feed(name, value, declared.element);
  if (!fits(converted, declared)) {
    fail(ErrorKind::bad_input, "variable '{}' must be {}, but is given the shape {}", name,
         to_string(declared), to_string(value.shape));
  }
  parts_->state->named<Variable>(name) = {Tensor::copy_of(converted), converted.type != ElementType::string};
}

int64_t Session::steps() const {
  const std::lock_guard turn(parts_->state->turn);
  return parts_->record.steps;
}

std::optional<int64_t> Session::read_mark(const std::string& name) const {
  const std::lock_guard turn(parts_->state->turn);
  const std::map<std::string, int64_t>& marks = parts_->record.marks;
  return marks.contains(name) ? std::optional(marks.at(name)) : std::nullopt;
}

void Session::write_mark(const std::string& name, int64_t value) {
  const std::lock_guard turn(parts_->state->turn);
  parts_->record.marks[name] = value;
}

State& Session::state() {
  return *parts_->state;
}

void Session::save_checkpoint(const std::string& prefix) {
  const std::lock_guard lock(parts_->file_mutex);
  save_state(*parts_->state, prefix);
}

void Session::restore_checkpoint(const std::string& prefix) {
  const std::lock_guard lock(parts_->file_mutex);
  restore_state(*parts_->state, parts_->record.layout, prefix);
}

}  // namespace graphmill
