#include <fmt/format.h>

#include <algorithm>

#include "api/compiled.h"
#include "api/model.h"
#include "base/error_context.h"
#include "plan/planner.h"

namespace graphmill {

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
  const Target target(options.reference, options.disabled);
  std::vector<PassReport> passes = run_pipeline(graph, target, options);
  return {plan(std::move(graph), target, !options.reference), std::move(passes)};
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
