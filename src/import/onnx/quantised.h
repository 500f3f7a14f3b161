// What the converters of quantised ops share. They spell each op as Dequantise, a float op and Quantise, and
// passes put integer kernels in their place.
#pragma once

#include <array>

#include "import/onnx/converters.h"

namespace graphmill::onnx {

// Shapes a scale or zero point to broadcast to x: one element as a scalar, and a vector along `axis`.
// Null stays null.
Value* along(NodeContext& node, Value* parameter, int64_t axis, const Value* x);
// The scale and the zero point go through `along`. A null zero point is 0.
Value* dequantise(NodeContext& node, Value* x, Value* scale, Value* zero, int64_t axis = -1);
// From the three inputs that start at `first`.
Value* dequantise_input(NodeContext& node, int first, int64_t axis = -1);
// By the scale at input `first` and the zero point after it, or else to `type` with a zero point of 0.
Value* quantise_output(NodeContext& node, Value* y, int first, ElementType type);
// Rounds to uint8, by the range that x has. Gives the quantised values, the scale and the zero point.
std::array<Value*, 3> quantise_dynamically(NodeContext& node, Value* x);

}  // namespace graphmill::onnx
