// Decides the types of a graph's inputs, from what the model declares and what the request gives.
#pragma once

#include "import/onnx/selection.h"

namespace graphmill::onnx {

// `known` has an entry for each input of the selection. Each dimension of a result is a constant or a symbol.
std::vector<TensorType> choose_input_types(const Selection& selection, std::span<const Declaration> known,
                                           const ImportRequest& request);

}  // namespace graphmill::onnx
