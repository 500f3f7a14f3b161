// The small pieces from which converters compose the ops that Graphmill does not have as such.
#pragma once

#include "import/compose/builder.h"
#include "import/onnx/node_context.h"
#include "ops/reduction/reduction.h"

namespace graphmill::onnx {

using namespace compose;

// A list that was an attribute in early opsets and is an input in later ones. Null where it is neither.
Value* list_operand(NodeContext& node, std::string_view attribute, int input);

// Half floats as float32 and integers as float64, for steps that would overflow or round in their own type.
Value* widen(NodeContext& node, Value* x);

// The axes from `first` on, as a vector. Only a negative `first` needs a known rank.
Value* axes_from(NodeContext& node, Value* x, int64_t first);
// Adds trailing axes of size 1, so that x's first axis broadcasts along `axis` of `like`.
Value* align_at(NodeContext& node, Value* x, int64_t axis, const Value* like);

// Keeps the axes, with size 1. An empty list means none.
Value* reduce(NodeContext& node, Reduction reduction, Value* x, Value* axes);
// For a positive p.
Value* absolute_power(NodeContext& node, Value* x, double p);
Value* root(NodeContext& node, Value* x, double p);

}  // namespace graphmill::onnx
