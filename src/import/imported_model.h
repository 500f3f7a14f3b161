// A model of any format, as its importer hands it over.
#pragma once

#include "import/tensorflow/checkpoint_layout.h"

namespace graphmill {

// Its variables have not had their first values yet.
struct ImportedModel {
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
  // For what the graphs need. With a state in the request, for all that the model has. All formats keep their
  // variables in TensorFlow's checkpoints.
  tensorflow::CheckpointLayout layout;
};

}  // namespace graphmill
