// The converters of each family of ops, by ONNX's names. One converter serves all of an op's opsets.
#pragma once

#include "import/onnx/compose.h"

namespace graphmill::onnx {

using ConverterTable = std::map<std::string_view, Converter>;

ConverterTable activation_converters();
ConverterTable elementwise_converters();
ConverterTable matrix_converters();
ConverterTable movement_converters();
ConverterTable normalisation_converters();
ConverterTable reduction_converters();
ConverterTable resize_converters();
ConverterTable shape_converters();
ConverterTable window_converters();

// A member of the matrix family that is long enough for a file of its own.
Value* attention(NodeContext& node);

// For an op that has no attributes, and the same inputs as ours.
template <const Op& op>
Value* direct(NodeContext& node) {
  return node.add(op, node.inputs());
}

}  // namespace graphmill::onnx
