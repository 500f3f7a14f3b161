// Finds a tensor's elements: in its message, elsewhere in the model's file, or in an external file.
#pragma once

#include "import/onnx/model_file.h"

namespace graphmill::onnx {

namespace schema {
class SparseTensor;
class Tensor;
}  // namespace schema

struct ByteRange {
  size_t offset = 0;
  size_t length = 0;
  // The bytes themselves, for a model in memory.
  const char* held = nullptr;
};

// `raw_data` is where that field lies in the model's file, if it was left out of the message.
StoredTensor store_tensor(schema::Tensor&& message, const std::string& model_path,
                          std::optional<ByteRange> raw_data);
// Reads as a dense tensor.
StoredTensor store_sparse_tensor(schema::SparseTensor&& message, const std::string& model_path);

}  // namespace graphmill::onnx
