// From TensorFlow's nodes to a graph.
#pragma once

#include "import/tensorflow/model.h"
#include "ir/graph.h"

namespace graphmill::tensorflow {

// Of the request, only feeds, shapes and pins count, each under the name that the input gets. A selected
// input that is neither needed nor fed is left out. All unsupported ops among the needed nodes are listed in
// one error.
Graph convert(const GraphFile& file, const Selection& selection, const ImportRequest& request);

// Fills in all but the format, the signatures and the weights' size. Works with unsupported ops too.
ModelSummary summarise(const GraphFile& file, const Selection& selection, const ImportRequest& request);

// The tensors that nothing consumes, savers, initialisers and summaries aside.
std::vector<std::string> default_fetches(const GraphFile& file);

// The State's name for the variable that a VariableV2, Variable or VarHandleOp node stands for.
std::string variable_name(const FileNode& node);

}  // namespace graphmill::tensorflow
