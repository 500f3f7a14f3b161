// What the converters of quantised ops share. They spell each op as Dequantise, a float op and Quantise, and
// passes put integer kernels in their place.
#pragma once

#include <array>

#include "import/onnx/converters.h"

namespace graphmill::onnx {

// Shapes a scale or zero point to broadcast to x: one element as a scalar, and a vector along `axis`.
// Null stays null.
Term along(Term parameter, int64_t axis, Term x);
// The scale and the zero point go through `along`. A null zero point is 0.
Term dequantise(Term x, Term scale, Term zero, int64_t axis = -1);
// From the three inputs that start at `first`.
Term dequantise_input(NodeContext& node, int first, int64_t axis = -1);
// By the scale at input `first` and the zero point after it, or else to `type` with a zero point of 0.
Term quantise_output(NodeContext& node, Term y, int first, ElementType type);
// Rounds to uint8, by the range that x has. Gives the quantised values, the scale and the zero point.
std::array<Term, 3> quantise_dynamically(NodeContext& node, Term x);

}  // namespace graphmill::onnx
