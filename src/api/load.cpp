// Chooses the reader for a model file, and brings the model to where it is ready to be compiled.
#include "api/importers.h"
#include "api/model.h"
#include "api/start.h"
#include "base/error_context.h"
#include "base/float_mode.h"
#include "base/pages.h"
#include "base/wording.h"
#include "ops/state/random_seed.h"

namespace graphmill {
namespace {

const Importer& checked_importer(const ModelSource& source, const ImportRequest& request) {
  const Importer& importer = importer_for(source);
  const bool names_state =
      !request.init_nodes.empty() || !request.checkpoint.empty() || !request.targets.empty();
  if ((names_state && !importer.has_state) || (!request.signature.empty() && !importer.has_signatures))
    fail(ErrorKind::bad_input, "{}, {}, {} and {} are only for TensorFlow models", option("step"),
         option("init"), option("checkpoint"), option("signature"));
  return importer;
}

}  // namespace

ImportedModel import_model(const ModelSource& source, const ImportRequest& request) {
  const ExactSubnormals exact;
  return checked_importer(source, request).import(source, request);
}

Graph load_graph(const ModelSource& source, const ImportRequest& request) {
  const ExactSubnormals exact;
  const LoadingScope loading;
  return with_context(source.name(), [&] {
    const Importer& importer = checked_importer(source, request);
    ImportedModel imported = importer.import(source, request);
    if (!imported.graph.state && !request.state) imported.graph.state = std::make_shared<State>();
    start_seed(request.state ? *request.state : *imported.graph.state, request.seed);
    Graph graph =
        importer.has_state ? start_model(std::move(imported), source, request) : std::move(imported.graph);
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
  return with_context(source.name(),
                      [&] { return checked_importer(source, request).summarise(source, request); });
}

}  // namespace graphmill
