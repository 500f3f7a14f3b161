// Graphs that share variables by name, and training. Include <graphmill/graphmill.h>.
#pragma once

#include <graphmill/graph.h>

#include <future>

namespace graphmill {
inline namespace v1 {

// The callbacks are called between steps. An exception from one ends the training, and leaves `train`
// after `save` has had the steps so far.
struct Training {
  // 0 to go on until the data ends.
  std::int64_t steps = 0;
  // For a graph with inputs. Gives nothing at the end of the data.
  std::function<std::optional<Tensors>()> next_feeds = nullptr;
  std::int64_t summary_every = 1;
  // Called at the end, and after every `save_every` steps if that is not 0.
  std::function<void(std::int64_t step)> save = nullptr;
  std::int64_t save_every = 0;
  // Gets the number of whole steps so far.
  std::function<bool(std::int64_t steps)> should_stop = nullptr;
};

struct TrainingResult {
  std::int64_t steps = 0;
  graphmill_stop_reason stopped_by = GRAPHMILL_STOPPED_BY_STEP_LIMIT;
};

namespace detail {

class TrainingCall {
 public:
  explicit TrainingCall(const Training& training) : training_(training) {}

  TrainingResult run(graphmill_session* session, graphmill_graph_id graph) {
    const graphmill_training options{sizeof(options),
                                     training_.steps,
                                     training_.summary_every,
                                     training_.save_every,
                                     this,
                                     training_.next_feeds ? next_feeds : nullptr,
                                     training_.save ? save : nullptr,
                                     should_stop};
    TrainingResult result;
    const graphmill_status status =
        graphmill_session_train(session, graph, &options, &result.steps, &result.stopped_by);
    if (error_) std::rethrow_exception(error_);
    check(status);
    return result;
  }

 private:
  // Says whether no callback has failed.
  template <typename Action>
  static bool attempt(void* user, const Action& action) {
    auto& call = *static_cast<TrainingCall*>(user);
    try {
      if (!call.error_) action(call.training_);
    } catch (...) {
      call.error_ = std::current_exception();
    }
    return !call.error_;
  }

  static int next_feeds(void* user, graphmill_list* list) {
    std::optional<Tensors> feeds;
    const bool is_sound = attempt(user, [&](const Training& training) {
      feeds = training.next_feeds();
      if (!feeds) return;
      for (const graphmill_tensor& view : views_of(*feeds)) check(graphmill_list_add(list, &view));
    });
    return is_sound && feeds ? 1 : 0;
  }
  static void save(void* user, std::int64_t step) {
    auto& call = *static_cast<TrainingCall*>(user);
    if (call.error_ && call.steps_ == 0) return;
    try {
      call.training_.save(step);
    } catch (...) {
      call.error_ = std::current_exception();
    }
  }
  static int should_stop(void* user, std::int64_t steps) {
    static_cast<TrainingCall*>(user)->steps_ = steps;
    bool stops = false;
    const bool is_sound = attempt(
        user, [&](const Training& training) { stops = training.should_stop && training.should_stop(steps); });
    return stops || !is_sound ? 1 : 0;
  }

  const Training& training_;
  std::int64_t steps_ = 0;
  std::exception_ptr error_;
};

}  // namespace detail

// Any thread may call any function, and so may callbacks. The destructor waits for the asynchronous runs.
class Session {
 public:
  using GraphId = graphmill_graph_id;
  // Must not throw. `kind` is "scalar", "histogram", "image" or "text". The value is valid during the call.
  using SummaryCallback = std::function<void(std::int64_t step, const std::string& name,
                                             const std::string& kind, const Tensor& value)>;

  // Of the options, `threads`, `reference`, `disable` and `seed` count here, and the others in `add`.
  explicit Session(const Options& options = {}) {
    graphmill_session* handle = nullptr;
    detail::check(graphmill_session_create(detail::handle_for(options).get(), &handle));
    handle_.reset(handle);
  }

  GraphId add(const std::string& path, const Options& options = {}) {
    GraphId id = 0;
    detail::check(
        graphmill_session_add_model(handle_.get(), path.c_str(), detail::handle_for(options).get(), &id));
    return id;
  }
  GraphId add(const Graph& graph) {
    GraphId id = 0;
    detail::check(graphmill_session_add_graph(handle_.get(), graph.handle_.get(), &id));
    return id;
  }
  // Compiles the graph, as the first use of it otherwise does.
  void build(GraphId graph) {
    detail::check(graphmill_session_build(handle_.get(), graph, nullptr, nullptr));
  }
  void remove(GraphId graph) { detail::check(graphmill_session_remove(handle_.get(), graph)); }

  std::vector<Description> inputs(GraphId graph) {
    graphmill_list* list = nullptr;
    detail::check(graphmill_session_build(handle_.get(), graph, &list, nullptr));
    return detail::descriptions_in(detail::own(list).get());
  }
  std::vector<Description> outputs(GraphId graph) {
    graphmill_list* list = nullptr;
    detail::check(graphmill_session_build(handle_.get(), graph, nullptr, &list));
    return detail::descriptions_in(detail::own(list).get());
  }

  Tensors run(GraphId graph, const Tensors& feeds = {}) {
    const std::vector<graphmill_tensor> views = detail::views_of(feeds);
    graphmill_list* results = nullptr;
    detail::check(graphmill_session_run(handle_.get(), graph, views.data(), views.size(), &results));
    return detail::take_tensors(results);
  }
  // Copies the feeds. Runs are made in the order of the calls.
  std::future<Tensors> run_async(GraphId graph, const Tensors& feeds = {}) {
    const std::vector<graphmill_tensor> views = detail::views_of(feeds);
    auto promise = std::make_unique<std::promise<Tensors>>();
    std::future<Tensors> future = promise->get_future();
    detail::check(
        graphmill_session_run_async(handle_.get(), graph, views.data(), views.size(), fulfil, promise.get()));
    static_cast<void>(promise.release());  // NOLINT(bugprone-unused-return-value): `fulfil` owns it now.
    return future;
  }
  TrainingResult train(GraphId graph, const Training& training = {}) {
    return detail::TrainingCall(training).run(handle_.get(), graph);
  }
  // Stops the calls that are under way or waiting: training after its present step, runs with an Error.
  void cancel() { graphmill_session_cancel(handle_.get()); }
  // Frees the working memory that no run is using. Variables and iterators stay.
  void release_memory() { graphmill_session_release_memory(handle_.get()); }

  void on_summary(SummaryCallback callback) {
    const graphmill_summary_callback function = callback ? report : nullptr;
    detail::check(graphmill_session_on_summary(
        handle_.get(), function, new SummaryCallback(std::move(callback)), detail::release<SummaryCallback>));
  }

  std::vector<Description> variables() const {
    graphmill_list* list = nullptr;
    detail::check(graphmill_session_variables(handle_.get(), &list));
    return detail::descriptions_in(detail::own(list).get());
  }
  Tensor read(const std::string& variable) const {
    graphmill_list* list = nullptr;
    detail::check(graphmill_session_read_variable(handle_.get(), variable.c_str(), &list));
    return detail::take_tensors(list).begin()->second;
  }
  void write(const std::string& variable, const Tensor& value) {
    const graphmill_tensor view = detail::view_of(variable.c_str(), value);
    detail::check(graphmill_session_write_variable(handle_.get(), &view));
  }
  // Without `overwrite`, it replaces only a checkpoint that the session has saved or started from.
  void save_checkpoint(const std::string& prefix, bool overwrite = false) {
    const auto save = overwrite ? graphmill_session_overwrite_checkpoint : graphmill_session_save_checkpoint;
    detail::check(save(handle_.get(), prefix.c_str()));
  }
  void restore_checkpoint(const std::string& prefix) {
    detail::check(graphmill_session_restore_checkpoint(handle_.get(), prefix.c_str()));
  }

 private:
  static void fulfil(void* user, graphmill_status status, graphmill_list* results) {
    const std::unique_ptr<std::promise<Tensors>> promise(static_cast<std::promise<Tensors>*>(user));
    try {
      detail::check(status);
      promise->set_value(detail::take_tensors(results));
    } catch (...) {
      promise->set_exception(std::current_exception());
    }
  }
  static void report(void* user, std::int64_t step, const char* kind,
                     const graphmill_tensor* value) noexcept {
    (*static_cast<SummaryCallback*>(user))(step, value->name, kind, detail::tensor_at(*value));
  }

  std::unique_ptr<graphmill_session, void (*)(graphmill_session*)> handle_{nullptr, graphmill_session_free};
};

}  // namespace v1
}  // namespace graphmill
