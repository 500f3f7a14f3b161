// What an InferenceSession must know of a model in order to keep its files.
#pragma once

#include <string>
#include <vector>

namespace graphmill {

struct ModelOutline {
  // The files of external weights that the model may read, from its folder.
  std::vector<std::string> weight_files;
  // Whether ONNX Runtime would take feeds that the model, compiled as it stands, does not: for an input that
  // has a default, or with different sizes on two axes of one name.
  bool takes_other_feeds = false;
};

// Tells nothing of formats other than ONNX. Errors name the model.
ModelOutline outline_model(const std::string& path);

}  // namespace graphmill
