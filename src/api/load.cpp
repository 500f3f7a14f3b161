// Chooses the reader for a model file, and brings the model to where it is ready to be compiled.
#include <algorithm>

#include "api/compiled.h"
#include "api/formats.h"
#include "api/model.h"
#include "api/start.h"
#include "base/error_context.h"
#include "base/wording.h"
#include "import/onnx/importer.h"
#include "import/tensorflow/importer.h"
#include "import/text/importer.h"
#include "ops/state/random_seed.h"
#include "ops/upgrade.h"

namespace graphmill {
namespace {

Format format_for(const ModelSource& source, const ImportRequest& request) {
  const Format format = format_of(source);
  const bool names_state =
      !request.init_nodes.empty() || !request.checkpoint.empty() || !request.targets.empty();
  if ((format == Format::onnx && names_state) || (format != Format::tensorflow && !request.signature.empty()))
    fail(ErrorKind::bad_input, "{}, {}, {} and {} are only for TensorFlow models", option("step"),
         option("init"), option("checkpoint"), option("signature"));
  return format;
}

// For the importers that know nothing of pins, these are first inputs of fixed shape.
ImportRequest with_pins_as_feeds(ImportRequest request) {
  for (const auto& [name, value] : request.pins) {
    const Dims shape = dims_of(value.shape);
    if (!request.feeds.emplace(name, TensorType{value.type, shape}).second)
      fail(ErrorKind::bad_input, "input '{}' is pinned, and cannot be given another value", name);
    request.shapes[name] = shape;
  }
  return request;
}

void apply_pins(const std::map<std::string, Tensor>& pins, Graph& graph) {
  if (pins.empty()) return;
  for (Node* node : std::vector(graph.inputs())) {
    Value& input = node->output();
    if (!pins.contains(input.name)) continue;
    Value& constant = graph.add_constant(convert_feed(input.name, pins.at(input.name), input.type().element));
    constant.name = input.name;
    while (!input.uses().empty())
      graph.set_input(*input.uses().back().node, input.uses().back().index, &constant);
    graph.erase(*node);
  }
  for (Node* node : graph.ordered_nodes()) with_context(describe(*node), [&] { graph.update_types(*node); });
}

}  // namespace

TensorFlowImport import_model(const ModelSource& source, const ImportRequest& request) {
  const Format format = format_for(source, request);
  if (format == Format::tensorflow) return import_tensorflow(source, request);
  const auto import = format == Format::onnx   ? import_onnx
                      : format == Format::text ? import_text
                                               : import_compiled;
  ImportRequest for_importer = with_pins_as_feeds(request);
  // A session restores the checkpoint itself, so training a compiled model can be resumed.
  if (request.state) for_importer.checkpoint.clear();
  Graph graph = import(source, for_importer);
  apply_pins(request.pins, graph);
  TensorFlowImport imported{.graph = std::move(graph)};
  if (format == Format::compiled) {
    for (Graph& initialiser : stored_initialisers(source, request))
      imported.initialisers.push_back({"a stored init node", std::move(initialiser), true});
  }
  for (const std::string& name : request.init_nodes) {
    imported.initialisers.push_back(
        {fmt::format("init node '{}'", name),
         import_text(source, {.targets = {name}, .custom_ops = request.custom_ops})});
  }
  if (format == Format::onnx) return imported;
  upgrade(imported.graph);
  for (TensorFlowImport::Initialiser& initialiser : imported.initialisers) upgrade(initialiser.graph);
  return imported;
}

Graph load_graph(const ModelSource& source, const ImportRequest& request) {
  return with_context(source.name(), [&] {
    TensorFlowImport imported = import_model(source, request);
    if (!imported.graph.state && !request.state) imported.graph.state = std::make_shared<State>();
    start_seed(request.state ? *request.state : *imported.graph.state, request.seed);
    Graph graph = format_of(source) == Format::onnx ? std::move(imported.graph)
                                                    : start_model(std::move(imported), source, request);
    for (const Node* output : graph.outputs()) {
      if (output->input(0).type().element != ElementType::handle) continue;
      fail(ErrorKind::bad_input,
           "'{}' is the handle of a variable, table or list, and has no value to fetch; fetch a node that "
           "reads it",
           output->attributes<OutputAttributes>().name);
    }
    return graph;
  });
}

ModelSummary summarise_model(const ModelSource& source, const ImportRequest& request) {
  return with_context(source.name(), [&] {
    const Format format = format_for(source, request);
    if (format == Format::tensorflow) return summarise_tensorflow(source, request);
    const auto summarise = format == Format::onnx   ? summarise_onnx
                           : format == Format::text ? summarise_text
                                                    : summarise_compiled;
    ModelSummary summary = summarise(source, with_pins_as_feeds(request));
    std::erase_if(summary.inputs, [&](const NamedType& input) { return request.pins.contains(input.name); });
    return summary;
  });
}

}  // namespace graphmill
