// The entry of a TensorFlow 2 checkpoint that says which Python object is restored from which key.
#pragma once

#include "io/checkpoint.h"

namespace graphmill {

constexpr const char* object_graph_key = "_CHECKPOINTABLE_OBJECT_GRAPH";

struct SavedObject {
  // Its place in the graph, which is the same in a SavedModel's own.
  int number = 0;
  // The variable's name in Python.
  std::string name;
};

// By key. Empty if the checkpoint has no object graph.
std::map<std::string, SavedObject> saved_objects(Checkpoint& checkpoint);

}  // namespace graphmill
