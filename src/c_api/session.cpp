#include "api/session/session.h"

#include "api/loaded_model.h"
#include "api/session/summary_kinds.h"
#include "c_api/list.h"

using namespace graphmill;
using namespace graphmill::c_api;

// NOLINTNEXTLINE(readability-identifier-naming): the C interface declares it.
struct graphmill_session {
  explicit graphmill_session(const Settings& settings) : session(settings.for_session()) {}

  Session session;
};

namespace {

static_assert(GRAPHMILL_STOPPED_BY_STEP_LIMIT == static_cast<int>(StopReason::step_limit) &&
              GRAPHMILL_STOPPED_BY_CANCELLATION == static_cast<int>(StopReason::cancelled));

template <typename Handle>
auto& session_in(Handle* handle) {
  return required(handle, "session").session;
}

TrainOptions train_options(const graphmill_training& training) {
  if (training.size != sizeof(graphmill_training))
    fail(ErrorKind::bad_input, "the training's size is {}, but this release knows {}", training.size,
         sizeof(training));
  if (training.steps < 0 || training.summary_every < 0 || training.save_every < 0)
    fail(ErrorKind::bad_input, "a count of steps is negative");
  TrainOptions options{.summary_every = std::max<int64_t>(training.summary_every, 1),
                       .save_every = training.save_every};
  if (training.steps > 0) options.max_steps = training.steps;
  if (training.next_feeds != nullptr) {
    options.next_feeds = [training]() -> std::optional<NamedTensors> {
      graphmill_list feeds;
      if (training.next_feeds(training.user, &feeds) == 0) return std::nullopt;
      return feeds.tensors();
    };
  }
  if (training.save != nullptr) options.on_save = std::bind_front(training.save, training.user);
  if (training.should_stop != nullptr)
    options.should_stop = std::bind_front(training.should_stop, training.user);
  return options;
}

}  // namespace

graphmill_status graphmill_session_create(const graphmill_options* options, graphmill_session** session) {
  return guarded([&] {
    graphmill_session*& result = required(session, "session");
    result = std::make_unique<graphmill_session>(settings_of(options)).release();
  });
}

graphmill_status graphmill_session_add_model(graphmill_session* session, const char* path,
                                             const graphmill_options* options, graphmill_graph_id* id) {
  return guarded([&] {
    graphmill_graph_id& result = required(id, "id");
    result = settings_of(options).add_to(session_in(session), required_text(path, "path"));
  });
}

graphmill_status graphmill_session_add_graph(graphmill_session* session, const graphmill_graph* graph,
                                             graphmill_graph_id* id) {
  return guarded([&] {
    graphmill_graph_id& result = required(id, "id");
    result = session_in(session).add(required(graph, "graph").builder.finish());
  });
}

graphmill_status graphmill_session_build(graphmill_session* session, graphmill_graph_id id,
                                         graphmill_list** inputs, graphmill_list** outputs) {
  return guarded([&] {
    const std::shared_ptr<const CompiledModel> compiled = session_in(session).build(id);
    const Program& program = compiled->program;
    auto input_list = descriptions_of(types_of(program, program.inputs));
    auto output_list = descriptions_of(types_of(program, program.outputs));
    if (inputs != nullptr) *inputs = input_list.release();
    if (outputs != nullptr) *outputs = output_list.release();
  });
}

graphmill_status graphmill_session_remove(graphmill_session* session, graphmill_graph_id id) {
  return guarded([&] { session_in(session).remove(id); });
}

graphmill_status graphmill_session_run(graphmill_session* session, graphmill_graph_id id,
                                       const graphmill_tensor* feeds, size_t feed_count,
                                       graphmill_list** results) {
  return guarded([&] {
    graphmill_list*& result = required(results, "results");
    result = list_of(session_in(session).run(id, borrow_all(feeds, feed_count, "feeds"))).release();
  });
}

graphmill_status graphmill_session_run_async(graphmill_session* session, graphmill_graph_id id,
                                             const graphmill_tensor* feeds, size_t feed_count,
                                             graphmill_completion done, void* user) {
  return guarded([&] {
    required(done, "done");
    NamedTensors copies = borrow_all(feeds, feed_count, "feeds");
    for (auto& [name, tensor] : copies) tensor = Tensor::copy_of(tensor);
    session_in(session).run_async(id, std::move(copies),
                                  [=](NamedTensors results, const std::exception_ptr& error) {
                                    graphmill_list* list = nullptr;
                                    const graphmill_status status = guarded([&] {
                                      if (error) std::rethrow_exception(error);
                                      list = list_of(std::move(results)).release();
                                    });
                                    done(user, status, list);
                                  });
  });
}

graphmill_status graphmill_session_train(graphmill_session* session, graphmill_graph_id id,
                                         const graphmill_training* training, int64_t* steps,
                                         graphmill_stop_reason* stopped_by) {
  return guarded([&] {
    const TrainResult result = session_in(session).train(id, train_options(required(training, "training")));
    if (steps != nullptr) *steps = result.steps;
    if (stopped_by != nullptr) *stopped_by = static_cast<graphmill_stop_reason>(result.stopped_by);
  });
}

void graphmill_session_cancel(graphmill_session* session) {
  if (session != nullptr) session->session.cancel();
}

void graphmill_session_release_memory(graphmill_session* session) {
  if (session != nullptr) session->session.release_memory();
}

graphmill_status graphmill_session_on_summary(graphmill_session* session, graphmill_summary_callback callback,
                                              void* user, void (*release)(void*)) {
  return guarded([&] {
    const std::shared_ptr<void> owned = own_user_data(user, release);
    if (callback == nullptr) return session_in(session).on_summary({});
    session_in(session).on_summary([=](int64_t step, std::span<const Summary> summaries) {
      for (const Summary& summary : summaries) {
        const auto list = list_of({{summary.name, summary.value}});
        callback(owned.get(), step, name_of(summary.kind), graphmill_list_at(list.get(), 0));
      }
    });
  });
}

graphmill_status graphmill_session_variables(const graphmill_session* session, graphmill_list** variables) {
  return guarded([&] {
    graphmill_list*& result = required(variables, "variables");
    result = descriptions_of(session_in(session).variables()).release();
  });
}

graphmill_status graphmill_session_read_variable(const graphmill_session* session, const char* name,
                                                 graphmill_list** value) {
  return guarded([&] {
    graphmill_list*& result = required(value, "value");
    const std::string variable = required_text(name, "name");
    result = list_of({{variable, session_in(session).read_variable(variable)}}).release();
  });
}

graphmill_status graphmill_session_write_variable(graphmill_session* session, const graphmill_tensor* value) {
  return guarded([&] {
    const graphmill_tensor& given = required(value, "value");
    session_in(session).write_variable(name_in(given), borrow(given));
  });
}

graphmill_status graphmill_session_save_checkpoint(graphmill_session* session, const char* prefix) {
  return guarded([&] { session_in(session).save_checkpoint(required_text(prefix, "prefix")); });
}

graphmill_status graphmill_session_overwrite_checkpoint(graphmill_session* session, const char* prefix) {
  return guarded([&] { session_in(session).save_checkpoint(required_text(prefix, "prefix"), true); });
}

graphmill_status graphmill_session_restore_checkpoint(graphmill_session* session, const char* prefix) {
  return guarded([&] { session_in(session).restore_checkpoint(required_text(prefix, "prefix")); });
}

void graphmill_session_free(graphmill_session* session) {
  delete session;
}
