// Finds a tensor's elements: in its message, elsewhere in the model's file, or in an external file.
#pragma once

#include <set>

#include "base/files/confinement.h"
#include "base/files/input_file.h"
#include "import/onnx/model_file.h"

namespace graphmill::onnx {

namespace schema {
class SparseTensor;
class Tensor;
}  // namespace schema

struct ByteRange {
  size_t offset = 0;
  size_t length = 0;
};

// The files that a model's weights are read from.
struct WeightFiles {
  // Stays open, so that graph and weights are of one file even if another takes its name.
  InputFile model;
  Confinement confinement;
  // The external file that was read last. A model may have more than can be open at once.
  std::string external_location;
  std::optional<InputFile> external;
  // All that the model names.
  std::set<std::string> external_locations;
};

// `raw_data` is where that field lies in the model's file, if it was left out of the message.
StoredTensor store_tensor(schema::Tensor&& message, const std::shared_ptr<WeightFiles>& files,
                          std::optional<ByteRange> raw_data);
// Reads as a dense tensor.
StoredTensor store_sparse_tensor(schema::SparseTensor&& message, const std::shared_ptr<WeightFiles>& files);

}  // namespace graphmill::onnx
