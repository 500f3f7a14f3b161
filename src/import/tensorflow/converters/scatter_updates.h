// What the scatters into tensors and into variables share.
#pragma once

#include "import/tensorflow/converters/requirements.h"
#include "import/tensorflow/node_context.h"
#include "ops/indexing/scatter.h"

namespace graphmill::tensorflow {

// The node's third input. In TensorFlow's minimum and maximum a NaN among the updates changes nothing.
inline Term updates_for(NodeContext& node, Combine combine) {
  const bool is_extreme = combine == Combine::min || combine == Combine::max;
  return is_extreme ? with_nan_losing(node.input(2), combine == Combine::max) : node.input(2);
}

}  // namespace graphmill::tensorflow
