// Following the names by which a file's nodes refer to each other, before any graph is built.
#pragma once

#include <unordered_map>

#include "import/tensorflow/model.h"

namespace graphmill::tensorflow {

struct Reference {
  std::string_view node;
  // In a function, this counts within one named output.
  int index = 0;

  auto operator<=>(const Reference&) const = default;
};

// Takes "node", "node:1", "^node" and "node:output_name:1".
Reference parse_reference(std::string_view text);

using NodesByName = std::unordered_map<std::string_view, const FileNode*>;
NodesByName nodes_by_name(const std::vector<FileNode>& nodes);

// The graph's nodes that the outputs and targets depend on, up to the inputs, and all nodes of the functions
// that those call. Names that lead nowhere are passed over.
std::vector<const FileNode*> needed_nodes(const GraphFile& file, const Selection& selection);

}  // namespace graphmill::tensorflow
