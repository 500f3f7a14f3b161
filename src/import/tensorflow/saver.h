// Finds out which key of a checkpoint belongs to which variable, from the nodes with which TensorFlow
// restores them. Those say it for every version, whether keys are names, paths in an object graph or the
// user's choice.
#pragma once

#include <unordered_map>

#include "import/tensorflow/model_file.h"

namespace graphmill::tensorflow {

struct SavedTensor {
  std::string key;
  // For a partition, the whole shape and then the part, as in "8 4 0,2:-". Otherwise empty.
  std::string shape_and_slice;
};

// By the node of a variable, which has one tensor, or of a table, which has its keys and its values.
using SavedTensors = std::unordered_map<const FileNode*, std::vector<SavedTensor>>;

// Follows the model's own saver, or all savers in the graph if it names none.
SavedTensors find_saved_tensors(const ModelFile& model);

}  // namespace graphmill::tensorflow
