#include "io/object_graph.h"

#include <algorithm>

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

Tensor object_graph_without(Checkpoint& checkpoint, const std::set<std::string>& keys) {
  ObjectGraph graph = read_object_graph(checkpoint);
  const auto is_dropped = [&](const ObjectGraph::Attribute& attribute) {
    return keys.contains(attribute.checkpoint_key());
  };
  for (ObjectGraph::Node& node : *graph.mutable_nodes()) {
    auto& attributes = *node.mutable_attributes();
    attributes.erase(std::remove_if(attributes.begin(), attributes.end(), is_dropped), attributes.end());
  }
  return Tensor::from_strings({}, {graph.SerializeAsString()});
}

}  // namespace graphmill
