// Small questions that several passes ask of a graph. None of them changes it.
#pragma once

#include "ir/graph.h"

namespace graphmill {

// The value's producer, if it is that op. A pattern does not reach into another engine's nodes.
Node* producer_if(const Value& value, const Op& op);
// The same, but only if the value has a sole consumer, so that the producer can vanish into a fused node.
Node* inner_producer_if(const Value& value, const Op& op);
// The same as producer_if, but only without control edges, so that a consumer may read the producer's inputs.
Node* bypassable_producer(const Value& value, const Op& op);
// The value's sole consumer, if it is that op.
Node* sole_consumer_if(const Value& value, const Op& op);

// Whether an elementwise node's output provably has the shape of its operand `operand`, which the other
// operands therefore do not widen.
bool keeps_shape_of(const Node& node, const Value& operand);

// The element of a constant that has just one, at any rank.
std::optional<double> scalar_of(const Value& value);

struct ScalarOperation {
  Value* operand;
  double scalar;
};
// Matches op(operand, scalar), and for Add, Mul, Max and Min also op(scalar, operand), where the scalar's
// rank does not widen the operand.
std::optional<ScalarOperation> scalar_operation(const Node& node, const Op& op);
// Matches operand * scalar, and operand / (1 / scalar) for floats.
std::optional<ScalarOperation> scaling(const Node& node);
// Whether a float attribute can hold the scalar exactly. False for NaN.
bool fits_float(double scalar);

// A Transpose's permutation, spelt out and non-negative. Unset where it depends on an unknown rank.
std::optional<Shape> permutation_of(const Node& transpose);

}  // namespace graphmill
