#include "io/object_graph.h"

#include "base/error.h"
#include "checkpoint_schema.pb.h"

namespace graphmill {
namespace {

using checkpoint_schema::ObjectGraph;

ObjectGraph read_object_graph(Checkpoint& checkpoint) {
  ObjectGraph graph;
  if (!checkpoint.find(object_graph_key)) return graph;
  const Tensor text = checkpoint.read(object_graph_key, ElementType::string, std::nullopt);
  if (text.size() != 1 || !graph.ParseFromString(std::string(text.string_at(0))))
    fail(ErrorKind::bad_model, "the object graph is damaged");
  return graph;
}

}  // namespace

std::map<std::string, SavedObject> saved_objects(Checkpoint& checkpoint) {
  const ObjectGraph graph = read_object_graph(checkpoint);
  std::map<std::string, SavedObject> objects;
  for (int number = 0; number < graph.nodes_size(); ++number) {
    for (const ObjectGraph::Attribute& attribute : graph.nodes(number).attributes())
      objects[attribute.checkpoint_key()] = {number, attribute.full_name()};
  }
  return objects;
}

}  // namespace graphmill
