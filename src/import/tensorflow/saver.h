// Finds out which key of a checkpoint belongs to which variable, from the nodes with which TensorFlow
// restores them. Those say it for every version, whether keys are names, paths in an object graph or the
// user's choice.
#pragma once

#include <set>

#include "import/tensorflow/checkpoint_layout.h"
#include "import/tensorflow/model_file.h"

namespace graphmill::tensorflow {

// For the variables and saved tables among the nodes. Follows the model's own saver, or all savers in the
// graph if it names none. A variable that no saver knows has its node's name as its key.
CheckpointLayout layout_of(const ModelFile& model, const std::set<const FileNode*>& nodes,
                           bool is_for_saving);

}  // namespace graphmill::tensorflow
