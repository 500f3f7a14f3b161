// The attributes that convolution and pooling share with their quantised forms.
#pragma once

#include "import/onnx/node_context.h"
#include "ops/nn/convolution.h"
#include "ops/nn/pooling.h"

namespace graphmill::onnx {

ConvAttributes read_conv(NodeContext& node, const Value* filters);
PoolAttributes read_pool(NodeContext& node, bool count_padding);

}  // namespace graphmill::onnx
