#include "base/error_context.h"
#include "base/files.h"
#include "cli/job.h"
#include "cli/json.h"
#include "engines/target.h"
#include "ir/text.h"

namespace graphmill {
namespace {

std::vector<PassReport> transform(Graph& graph, const Options& options) {
  PipelineOptions pipeline = options.pipeline;
  pipeline.verify = true;
  const Target target(pipeline.reference, pipeline.disabled);
  if (!options.passes) return run_pipeline(graph, target, pipeline);
  std::vector<std::string> names = *options.passes;
  for (const std::string& name : pipeline.disabled) std::erase(names, name);
  return run_passes(graph, target, names);
}

std::string opt(const Options& options) {
  Graph graph = Job(options).load();
  const std::vector<PassReport> passes =
      with_context(options.model, [&] { return transform(graph, options); });
  std::string text = print_graph(graph, {.elide_weights = options.elide_weights});
  if (options.output_file.empty()) return options.json ? json_of(passes, text) : std::move(text);
  with_context(options.output_file, [&] { write_file(options.output_file, text); });
  return options.json ? json_of(passes, std::nullopt) : "";
}

}  // namespace

const Verb opt_verb{"opt", "Prints the graph as text, after some or all of the compiler's passes",
                    R"(The text is a .gmir file, which every verb takes as MODEL.

Examples:
  graphmill opt model.onnx --elide-weights
  graphmill opt model.onnx --passes "" -o imported.gmir
  graphmill opt imported.gmir --passes fold-constants,prune)",
                    opt};

}  // namespace graphmill
