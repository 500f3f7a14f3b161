// Model-local functions.
#pragma once

#include "import/onnx/model_file.h"

namespace graphmill::onnx {

// Puts each function's body in the place of its calls, in subgraphs too. Fails on recursion.
void inline_functions(ModelFile& model);

}  // namespace graphmill::onnx
