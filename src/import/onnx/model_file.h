// An ONNX file as plain structs. Nothing in them is judged yet, since most of it may be pruned away.
#pragma once

#include <functional>
#include <map>
#include <variant>

#include "import/model_source.h"
#include "ir/dim.h"

namespace graphmill::onnx {

// A tensor whose elements are checked and read only when they are needed.
struct StoredTensor {
  int64_t data_type = 0;
  Shape shape;
  std::function<Tensor()> read;
};

// The monostate stands for the kinds of attribute that no converter reads.
using AttributeValue = std::variant<std::monostate, int64_t, float, std::string, std::vector<int64_t>,
                                    std::vector<double>, StoredTensor>;

struct FileNode {
  // Its own, or else that of its first output.
  std::string name;
  // With the domain in front, unless that is ONNX's own: "Conv", "com.microsoft.Gelu".
  std::string op;
  // An empty name leaves out an optional one.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, AttributeValue, std::less<>> attributes;
  // The ops in its subgraphs, and the names that those read, whether from inside or outside.
  std::vector<std::string> subgraph_ops;
  std::vector<std::string> subgraph_reads;
};

// What the file says about a tensor. Symbols have the file's names; unnamed dimensions are unknown.
struct Declaration {
  std::string name;
  std::optional<ElementType> element;
  std::optional<Dims> shape;
  // Names the type, where it is one that Graphmill lacks: "sequence", "string".
  std::string unsupported_type;
};

struct ModelFile {
  // Of ONNX's own domain; 0 where the model does not import that.
  int64_t opset = 0;
  std::vector<FileNode> nodes;
  std::vector<std::pair<std::string, StoredTensor>> weights;
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  std::vector<Declaration> inner_tensors;
};

ModelFile read_model_file(const ModelSource& source);

}  // namespace graphmill::onnx
