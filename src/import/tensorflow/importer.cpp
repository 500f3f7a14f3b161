#include "import/tensorflow/importer.h"

#include <set>

#include "base/error_context.h"
#include "import/tensorflow/convert.h"
#include "import/tensorflow/inputs.h"
#include "import/tensorflow/library.h"
#include "import/tensorflow/naming.h"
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
ResolvedRequest select_initialiser(const ResolvedRequest& main, const std::string& name) {
  ResolvedRequest resolved{{.targets = {name}}, {.pins = main.request.pins}};
  for (const Selection::Named& input : main.selection.inputs) {
    if (main.request.pins.contains(input.name)) resolved.selection.inputs.push_back(input);
  }
  return resolved;
}

using Nodes = std::set<const FileNode*>;

// Those of the called functions too.
void add_needed_nodes(const GraphFile& file, const ResolvedRequest& resolved, Nodes& nodes) {
  const Cut cut(file, resolved.selection, resolved.request);
  const Library library(file, cut.body());
  for (const FileNode* node : library.nodes()) nodes.insert(node);
}

size_t weight_bytes(const Nodes& nodes, const std::vector<NamedType>& variables) {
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
      fail(error.kind(), "{}: {}", describe(*node), error.what());
    }
  }
  return bytes;
}

}  // namespace
}  // namespace tensorflow

TensorFlowImport import_tensorflow(const ModelSource& source, const ImportRequest& request) {
  using namespace tensorflow;
  const ModelFile model = read_model_file(source);
  const ResolvedRequest main = resolve_names(model, request, false);
  const auto state = std::make_shared<State>();
  const auto build = [&](const GraphFile& file, const ResolvedRequest& resolved) {
    Graph graph = convert(file, resolved.selection, resolved.request);
    graph.state = state;
    return graph;
  };
  TensorFlowImport result{.graph = build(model.graph, main)};
  const std::string prefix = checkpoint_prefix(model, request.checkpoint);
  Nodes needed;
  if (!prefix.empty()) add_needed_nodes(model.graph, main, needed);

  std::vector<std::string> init_nodes = request.init_nodes;
  if (!model.init_node.empty()) init_nodes.insert(init_nodes.begin(), model.init_node);
  for (const std::string& name : init_nodes) {
    const std::string description = fmt::format("init node '{}'", name);
    const ResolvedRequest resolved = select_initialiser(main, name);
    with_context(description, [&] {
      result.initialisers.push_back({description, build(model.graph, resolved)});
      add_needed_nodes(model.graph, resolved, needed);
    });
  }
  if (prefix.empty()) return result;

  const std::string description = "checkpoint " + prefix;
  with_context(description, [&] {
    const GraphFile tables = restore(model, prefix, needed, *state);
    ResolvedRequest everything;
    for (const FileNode& node : tables.nodes) everything.selection.targets.push_back(node.name);
    if (!tables.nodes.empty())
      result.initialisers.insert(result.initialisers.begin(), {description, build(tables, everything)});
  });
  return result;
}

ModelSummary summarise_tensorflow(const ModelSource& source, const ImportRequest& request) {
  using namespace tensorflow;
  const ModelFile model = read_model_file(source);
  const ResolvedRequest resolved = resolve_names(model, request, true);
  ModelSummary summary = summarise(model.graph, resolved.selection, resolved.request);
  summary.format = fmt::format("TensorFlow {}, producer {}", model.kind, model.graph.producer_version);
  for (const auto& signature : model.signatures) summary.signatures.push_back(signature.first);
  Nodes needed;
  add_needed_nodes(model.graph, resolved, needed);
  summary.weight_bytes = weight_bytes(needed, summary.variables);
  return summary;
}

}  // namespace graphmill
