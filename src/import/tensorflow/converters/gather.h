// TensorFlow's gather, for the ops that read from tensors and from variables alike.
#pragma once

#include "import/tensorflow/node_context.h"

namespace graphmill::tensorflow {

// A negative index is an error. The first `batch_axes` axes of x and the indices go together.
Value* gather(NodeContext& node, Value* x, Value* indices, int64_t axis, int64_t batch_axes);
Value* gather_nd(NodeContext& node, Value* x, Value* indices);

}  // namespace graphmill::tensorflow
