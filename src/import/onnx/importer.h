// Reads ONNX files. Errors name the node; the caller adds the file.
#pragma once

#include "import/model_source.h"
#include "import/request.h"
#include "ir/graph.h"

namespace graphmill {

// The graph holds what the fetches need, and every input of the model that is needed or fed. Each dimension
// of an input is a constant or a symbol. All unsupported ops among the needed nodes are listed in one error.
Graph import_onnx(const ModelSource& source, const ImportRequest& request);

// Works on models with unsupported ops too.
ModelSummary summarise_onnx(const ModelSource& source, const ImportRequest& request);

// In alphabetical order.
std::vector<std::string_view> supported_onnx_ops();

}  // namespace graphmill
