// What the scatters into tensors and into variables share.
#pragma once

#include "import/tensorflow/converters/array_pieces.h"
#include "ops/indexing/scatter.h"

namespace graphmill::tensorflow {

// The node's third input. In TensorFlow's minimum and maximum a NaN among the updates changes nothing.
inline Value* updates_for(NodeContext& node, Combine combine) {
  const bool is_extreme = combine == Combine::min || combine == Combine::max;
  return is_extreme ? with_nan_losing(node, node.input(2), combine == Combine::max) : node.input(2);
}

}  // namespace graphmill::tensorflow
