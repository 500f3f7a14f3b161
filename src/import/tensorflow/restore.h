// Gives a model's variables and tables their values from a checkpoint.
#pragma once

#include <set>

#include "import/tensorflow/model_file.h"
#include "ir/resources.h"

namespace graphmill::tensorflow {

// Sets those variables among `needed` that the checkpoint holds. Returns a graph that fills the saved tables
// among them when all its nodes run; it has no nodes if there are none.
GraphFile restore(const ModelFile& model, const std::string& prefix, const std::set<const FileNode*>& needed,
                  State& state);

}  // namespace graphmill::tensorflow
