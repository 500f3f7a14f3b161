// The small pieces from which converters compose the ops that Graphmill does not have as such.
#pragma once

#include "import/onnx/node_context.h"
#include "ops/reduction.h"

namespace graphmill::onnx {

inline ElementType element_of(const Value* value) {
  return value->type().element;
}
// Refuses a value whose rank is unknown.
int rank_of(const Value* value);

// A constant with the element type of `like`.
Value* scalar(NodeContext& node, double value, const Value* like);
// A constant int64 vector.
Value* list(NodeContext& node, const Shape& values);
// A list that was an attribute in early opsets and is an input in later ones. Null where it is neither.
Value* list_operand(NodeContext& node, std::string_view attribute, int input);

// Adds nothing where the type is already right.
Value* cast(NodeContext& node, Value* x, ElementType to);
// Half floats as float32 and integers as float64, for steps that would overflow or round in their own type.
Value* widen(NodeContext& node, Value* x);

// A vector of one element.
Value* size_on(NodeContext& node, Value* x, int64_t axis);
// The product of the sizes on the axes, as a vector of one element.
Value* size_over(NodeContext& node, Value* x, const Shape& axes);
// The axes from `first` on, as a vector. Only a negative `first` needs a known rank.
Value* axes_from(NodeContext& node, Value* x, int64_t first);
// To the concatenation of the vectors, in which zero means zero.
Value* reshape(NodeContext& node, Value* x, std::vector<Value*> sizes);
Value* transpose(NodeContext& node, Value* x, Shape permutation);
// Adds trailing axes of size 1, so that x's first axis broadcasts along `axis` of `like`.
Value* align_at(NodeContext& node, Value* x, int64_t axis, const Value* like);

// Keeps the axes, with size 1. An empty list means none.
Value* reduce(NodeContext& node, Reduction reduction, Value* x, Value* axes);
// For a positive p.
Value* absolute_power(NodeContext& node, Value* x, double p);
Value* root(NodeContext& node, Value* x, double p);

}  // namespace graphmill::onnx
