// The part of a model that a request needs: cut at the feeds, and pruned to the fetches.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "import/onnx/model_file.h"
#include "import/request.h"

namespace graphmill::onnx {

// What a model says about one tensor's name. A weight may be listed as an input too.
struct Definition {
  const FileNode* producer = nullptr;
  const StoredTensor* weight = nullptr;
  bool is_input = false;
  bool is_ambiguous = false;
  const Declaration* declaration = nullptr;
};

// An input or an output of the graph to be.
struct Port {
  // As the user spelt it.
  std::string name;
  // As the model has it.
  std::string tensor;
  // For an input, what the request gives.
  std::optional<TensorType> fed_type;
  std::optional<Dims> fixed_shape;
};

// Points into the model.
struct Selection {
  absl::flat_hash_map<std::string_view, Definition> definitions;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::string> weights;
  // Each after those that it reads.
  std::vector<const FileNode*> nodes;
  // What the nodes and the outputs read, other than inputs.
  absl::flat_hash_set<std::string_view> needed_tensors;
};

// Fails on a name that the model lacks, and on a cycle or an ill-defined tensor in the needed part.
Selection select(const ModelFile& model, const ImportRequest& request);
// What the outputs need. Names that the subgraph lacks are taken to come from outside.
Selection select_subgraph(const FileGraph& graph);

// What the node's subgraphs read from outside, once each.
std::vector<std::string> names_captured_by(const FileNode& node);
// Those, after its inputs.
std::vector<std::string> names_read_by(const FileNode& node);

// "node 'conv1' (Conv)", for errors.
std::string describe(const FileNode& node);

}  // namespace graphmill::onnx
