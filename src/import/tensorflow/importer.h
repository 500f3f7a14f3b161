// Imports a TensorFlow GraphDef, MetaGraph or SavedModel.
#pragma once

#include "import/model_source.h"
#include "import/request.h"
#include "ir/graph.h"

namespace graphmill {

// All graphs share one state, which holds the checkpoint's values.
struct TensorFlowImport {
  struct Initialiser {
    // For errors.
    std::string description;
    Graph graph;
  };

  // These must run once, in order, before `graph` is compiled.
  std::vector<Initialiser> initialisers;
  Graph graph;
};

TensorFlowImport import_tensorflow(const ModelSource& source, const ImportRequest& request);
ModelSummary summarise_tensorflow(const ModelSource& source, const ImportRequest& request);

}  // namespace graphmill
