// Finds the weights behind what Keras 3 shows the saver.
#pragma once

#include "import/tensorflow/checkpoint_layout.h"
#include "import/tensorflow/model_file.h"

namespace graphmill::tensorflow {

// By the node of a variable, which has one tensor, or of a table, which has its keys and its values.
using SavedTensors = std::unordered_map<const FileNode*, std::vector<SavedTensor>>;

// Gives each key to the variable that the model's functions use, and takes it from those that only the saver
// knows. Returns the keys beyond each variable's first. With `is_for_saving` it also finds those that only
// the model's own checkpoint gives away.
SecondKeys pass_over_copies(const ModelFile& model, SavedTensors& saved, bool is_for_saving);

}  // namespace graphmill::tensorflow
