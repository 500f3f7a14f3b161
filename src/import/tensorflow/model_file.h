// Reads a GraphDef, a MetaGraph or a SavedModel, binary or text.
#pragma once

#include <set>

#include "import/model_source.h"
#include "import/tensorflow/model.h"

namespace graphmill::tensorflow {

// From keys to the graph's own names for tensors. A sparse or composite tensor has an empty name.
struct Signature {
  std::map<std::string, std::string> inputs;
  std::map<std::string, std::string> outputs;
};

struct ModelFile {
  // "SavedModel".
  std::string kind;
  // Assets are constants in it, which hold the files' paths.
  GraphFile graph;
  std::map<std::string, Signature> signatures;
  // The rest is empty where the model has none.
  std::string restore_node;
  std::string init_node;
  // The prefix under which the format keeps its checkpoint. There may be none there.
  std::string checkpoint;
  // Whether it is from TensorFlow 2, and the numbers of the objects that any of its functions use.
  bool has_objects = false;
  std::set<int> captured_objects;
};

// A path is a file or a SavedModel's folder. What a file holds counts, not its name.
ModelFile read_model_file(const ModelSource& source);

// A node that gives the tensor.
FileNode constant_node(std::string name, Tensor tensor, int64_t data_type);

}  // namespace graphmill::tensorflow
