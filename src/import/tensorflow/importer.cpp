#include "import/tensorflow/importer.h"

#include <algorithm>

#include "base/error_context.h"
#include "import/tensorflow/convert.h"
#include "import/tensorflow/naming.h"
#include "import/tensorflow/references.h"
#include "import/tensorflow/restore.h"
#include "io/checkpoint.h"

namespace graphmill {
namespace tensorflow {
namespace {

// Empty if there is no checkpoint.
std::string checkpoint_prefix(const ModelFile& model, std::string given) {
  constexpr std::string_view suffix = ".index";
  if (given.ends_with(suffix)) given.resize(given.size() - suffix.size());
  if (!given.empty()) return given;
  // A model may have no variables, or start from its initialisers.
  return !model.checkpoint.empty() && Checkpoint::exists(model.checkpoint) ? model.checkpoint : "";
}

// An initialiser sees the pins, since a placeholder such as `is_training` may reach it too.
Selection select_initialiser(const ResolvedRequest& resolved, const std::string& name) {
  Selection selection{.targets = {std::string(parse_reference(name).node)}};
  for (const Selection::Named& input : resolved.selection.inputs) {
    if (resolved.request.pins.contains(input.name)) selection.inputs.push_back(input);
  }
  return selection;
}

size_t weight_bytes(const std::vector<const FileNode*>& nodes, const std::vector<NamedType>& variables) {
  size_t bytes = 0;
  for (const auto& [name, type] : variables) {
    if (const std::optional<Shape> shape = type.constant_shape())
      bytes += element_count(*shape) * size_of(type.element);
  }
  for (const FileNode* node : nodes) {
    const auto value = node->attributes.find("value");
    if (value == node->attributes.end() || !value->second.tensor) continue;
    try {
      bytes += value->second.tensor().bytes();
    } catch (const Error& error) {
      // A summary is also for models that cannot run.
      if (error.kind() == ErrorKind::unsupported) continue;
      fail(error.kind(), "node '{}' ({}): {}", node->name, node->op, error.what());
    }
  }
  return bytes;
}

}  // namespace
}  // namespace tensorflow

TensorFlowImport import_tensorflow(const std::string& path, const ImportRequest& request) {
  using namespace tensorflow;
  const ModelFile model = read_model_file(path);
  const ResolvedRequest resolved = resolve_names(model, request, false);
  TensorFlowImport result{.graph = convert(model.graph, resolved.selection, resolved.request)};
  const auto state = std::make_shared<State>();
  result.graph.state = state;
  const auto add_initialiser = [&](const std::string& description, const GraphFile& file,
                                   const Selection& selection, const ImportRequest& given) {
    Graph graph = with_context(description, [&] { return convert(file, selection, given); });
    graph.state = state;
    result.initialisers.push_back({description, std::move(graph)});
  };

  std::vector<std::string> init_nodes = request.init_nodes;
  if (!model.init_node.empty()) init_nodes.insert(init_nodes.begin(), model.init_node);
  if (const std::string prefix = checkpoint_prefix(model, request.checkpoint); !prefix.empty()) {
    std::vector<const FileNode*> needed = needed_nodes(model.graph, resolved.selection);
    for (const FileNode* node : needed_nodes(model.graph, {.targets = init_nodes})) needed.push_back(node);
    std::ranges::sort(needed);
    needed.erase(std::unique(needed.begin(), needed.end()), needed.end());
    const std::string description = "checkpoint " + prefix;
    const GraphFile imports = with_context(description, [&] { return restore(model, prefix, needed, *state); });
    Selection everything;
    for (const FileNode& node : imports.nodes) everything.targets.push_back(node.name);
    if (!imports.nodes.empty()) add_initialiser(description, imports, everything, {});
  }
  for (const std::string& name : init_nodes) {
    add_initialiser(fmt::format("init node '{}'", name), model.graph, select_initialiser(resolved, name),
                    {.pins = resolved.request.pins});
  }
  return result;
}

ModelSummary summarise_tensorflow(const std::string& path, const ImportRequest& request) {
  using namespace tensorflow;
  const ModelFile model = read_model_file(path);
  const ResolvedRequest resolved = resolve_names(model, request, true);
  ModelSummary summary = summarise(model.graph, resolved.selection, resolved.request);
  summary.format = fmt::format("TensorFlow {}, producer {}", model.kind, model.graph.producer_version);
  for (const auto& signature : model.signatures) summary.signatures.push_back(signature.first);
  summary.weight_bytes = weight_bytes(needed_nodes(model.graph, resolved.selection), summary.variables);
  return summary;
}

}  // namespace graphmill
