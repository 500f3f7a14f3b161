// Imports a TensorFlow GraphDef, MetaGraph or SavedModel.
#pragma once

#include "import/model_source.h"
#include "import/request.h"
#include "import/tensorflow/checkpoint_layout.h"

namespace graphmill {

// The graphs have no state yet.
struct TensorFlowImport {
  struct Initialiser {
    // For errors.
    std::string description;
    Graph graph;
    // Whether the model asks for it, and not the user.
    bool is_own = false;
  };

  // These must run once, in order, before `graph` is compiled.
  std::vector<Initialiser> initialisers;
  Graph graph;
  // The prefix of the checkpoint that comes with the model. Empty if there is none.
  std::string own_checkpoint;
  // For what the graphs need. With a state in the request, for all that the model has.
  tensorflow::CheckpointLayout layout;
};

TensorFlowImport import_tensorflow(const ModelSource& source, const ImportRequest& request);
ModelSummary summarise_tensorflow(const ModelSource& source, const ImportRequest& request);

}  // namespace graphmill
