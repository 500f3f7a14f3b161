#include "api/session/session.h"

#include <nanobind/stl/shared_ptr.h>

#include <array>

#include "api/graph_builder.h"
#include "api/loaded_model.h"
#include "api/session/summary_kinds.h"
#include "api/settings.h"
#include "native/arrays.h"
#include "native/calls.h"

namespace graphmill::python {
namespace {

using GraphId = Session::GraphId;

GraphId add_model(Session& session, nb::handle path, const Settings& settings) {
  return interruptibly([&, name = bytes_in(path)] { return settings.add_to(session, name); });
}

GraphId add_graph(Session& session, const GraphBuilder& builder) {
  Graph graph = builder.finish();
  return interruptibly([&] { return session.add(std::move(graph)); });
}

nb::tuple build(Session& session, GraphId graph) {
  const std::shared_ptr<const CompiledModel> compiled = interruptibly([&] { return session.build(graph); });
  const Program& program = compiled->program;
  return nb::make_tuple(descriptions_of(types_of(program, program.inputs)),
                        descriptions_of(types_of(program, program.outputs)));
}

nb::dict run_graph(Session& session, GraphId graph, const nb::dict& arrays) {
  const NamedTensors feeds = tensors_from(arrays);
  SignalWatch watch;
  return arrays_from(
      watch.without_gil([&] { return session.run(graph, feeds, [&] { return watch.is_interrupted(); }); }));
}

// Ctrl-C stops the compilation at once, but no training step.
bool is_built_unless_cancelled(Session& session, GraphId graph) {
  try {
    interruptibly([&] { return session.build(graph); });
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::cancelled) throw;
    return false;
  }
}

// Each callback may be None, and `max_steps` negative for no limit.
nb::tuple train(Session& session, GraphId graph, int64_t max_steps, int64_t summary_every, int64_t save_every,
                const nb::tuple& callbacks) {
  const nb::object next_feeds = callbacks[0];
  const nb::object on_save = callbacks[1];
  const nb::object should_stop = callbacks[2];
  SignalWatch watch;
  TrainOptions options{.summary_every = summary_every, .save_every = save_every};
  if (max_steps >= 0) options.max_steps = max_steps;
  if (!next_feeds.is_none()) {
    options.next_feeds = [&]() -> std::optional<NamedTensors> {
      const HeldGil gil;
      const nb::object feeds = call(next_feeds);
      return feeds.is_none() ? std::nullopt : std::optional(tensors_from(nb::cast<nb::dict>(feeds)));
    };
  }
  if (!on_save.is_none()) {
    options.on_save = [&](int64_t step) {
      const HeldGil gil;
      // Left to itself, Python would raise a pending KeyboardInterrupt in the callback, before it has saved.
      std::exception_ptr raised;
      if (PyErr_CheckSignals() != 0) raised = std::make_exception_ptr(nb::python_error());
      call(on_save, step);
      if (raised) std::rethrow_exception(raised);
    };
  }
  options.should_stop = [&](int64_t steps) {
    if (watch.is_interrupted()) return true;
    if (should_stop.is_none()) return false;
    const HeldGil gil;
    return static_cast<bool>(nb::bool_(call(should_stop, steps)));
  };
  const TrainResult result = is_built_unless_cancelled(session, graph)
                                 ? watch.without_gil([&] { return session.train(graph, options); })
                                 : TrainResult{.stopped_by = StopReason::cancelled};
  constexpr std::array reasons = {"end_of_data", "step_limit", "cancelled"};
  return nb::make_tuple(result.steps, reasons.at(static_cast<size_t>(result.stopped_by)));
}

void on_summary(Session& session, nb::object callback) {
  Session::SummaryCallback report;
  if (!callback.is_none()) {
    report = [callback = shared(std::move(callback))](int64_t step, std::span<const Summary> summaries) {
      const HeldGil gil;
      for (const auto& [name, kind, value] : summaries)
        call(*callback, step, text_from(name), name_of(kind), array_from(Tensor::copy_of(value)));
    };
  }
  without_gil([&] { session.on_summary(std::move(report)); });
}

// A run may hold the session's locks while it waits for the GIL, so no call waits for them with the GIL.
void bind_state(nb::class_<Session>& type) {
  type.def("variables",
           [](const Session& session) {
             return descriptions_of(interruptibly([&] { return session.variables(); }));
           })
      .def("read",
           [](const Session& session, nb::handle name) {
             return array_from(
                 interruptibly([&, variable = bytes_in(name)] { return session.read_variable(variable); }));
           })
      .def("write",
           [](Session& session, nb::handle name, nb::handle array) {
             interruptibly([&, variable = bytes_in(name), value = tensor_from(array)] {
               session.write_variable(variable, value);
             });
           })
      .def("save_checkpoint",
           [](Session& session, nb::handle prefix, bool overwrites) {
             without_gil([&, path = bytes_in(prefix)] { session.save_checkpoint(path, overwrites); });
           })
      .def("restore_checkpoint", [](Session& session, nb::handle prefix) {
        without_gil([&, path = bytes_in(prefix)] { session.restore_checkpoint(path); });
      });
}

}  // namespace

void bind_session(nb::module_& module) {
  nb::class_<Session> type(module, "Session");
  type.def_static(
          "create",
          [](const Settings& settings) { return owned_by_python(new Session(settings.for_session())); })
      .def("add_model", add_model)
      .def("add_graph", add_graph)
      .def("build", build)
      .def("remove", &Session::remove, nb::call_guard<ReleasedGil>())
      .def("run", run_graph)
      .def("train", train)
      .def("release_memory", &Session::release_memory, nb::call_guard<ReleasedGil>())
      .def("cancel", &Session::cancel, nb::call_guard<ReleasedGil>())
      .def("on_summary", on_summary, nb::arg().none());
  bind_state(type);
}

}  // namespace graphmill::python
