#include <fmt/format.h>

#include <algorithm>

#include "api/compiled.h"
#include "api/model.h"
#include "base/error_context.h"
#include "passes/splice.h"
#include "plan/planner.h"
#include "runtime/executor.h"

namespace graphmill {
namespace {

CompiledModel compile_graph(Graph graph, const PipelineOptions& options) {
  const Target target = options.target();
  std::vector<PassReport> passes = run_pipeline(graph, target, options);
  return {plan(std::move(graph), target, !options.reference), std::move(passes)};
}

CompiledFunction compile_function(const Graph& function, State& state, const PipelineOptions& options) {
  struct Runnable {
    explicit Runnable(Program planned) : program(std::move(planned)), executor(program, 1) {}
    Program program;
    Executor executor;
  };
  Graph graph = editable_copy(function);
  // Without ownership, since the state's owner holds the function.
  graph.state = std::shared_ptr<State>(std::shared_ptr<State>(), &state);
  const auto runnable = std::make_shared<Runnable>(compile_graph(std::move(graph), options).program);
  return [runnable](std::span<const Tensor> arguments) { return runnable->executor.run(arguments); };
}

}  // namespace

void let_compile_functions(State& state, const PipelineOptions& options) {
  const std::lock_guard turn(state.turn);
  // Functions are compiled during runs, when whoever watched the model's compilation is gone.
  PipelineOptions unwatched = options;
  unwatched.observer = nullptr;
  unwatched.on_progress = nullptr;
  state.compile_function = [unwatched](const Graph& function, State& own) {
    return compile_function(function, own, unwatched);
  };
}

void check_disabled_names(const std::vector<std::string>& names) {
  const std::vector<std::string_view> passes = optional_pass_names();
  const std::vector<std::string_view> families = Target().optional_families();
  for (const std::string& name : names) {
    if (std::ranges::count(passes, name) > 0 || std::ranges::count(families, name) > 0) continue;
    throw Error(
        ErrorKind::bad_input,
        fmt::format("'{}' cannot be disabled; the optional passes are {}, and the kernel families are {}",
                    name, fmt::join(passes, ", "), fmt::join(families, ", ")));
  }
}

CompiledModel compile(Graph graph, const PipelineOptions& options) {
  check_disabled_names(options.disabled);
  if (!graph.state) graph.state = std::make_shared<State>();
  let_compile_functions(*graph.state, options);
  return compile_graph(std::move(graph), options);
}

CompiledModel load_model(const ModelSource& source, const ImportRequest& request,
                         const PipelineOptions& options) {
  std::optional<CompiledModel> ready = with_context(source.name(), [&] {
    return is_compiled(source) ? load_target_part(source, request, options) : std::nullopt;
  });
  if (ready) return std::move(*ready);
  Graph graph = load_graph(source, request);
  return with_context(source.name(), [&] { return compile(std::move(graph), options); });
}

}  // namespace graphmill
