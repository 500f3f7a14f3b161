// Lets a converter write a formula as one: each operator or method adds its nodes to the graph.
#pragma once

#include "import/tensorflow/node_context.h"
#include "ops/elementwise/activation.h"
#include "ops/reduction/reduction.h"

namespace graphmill::tensorflow {

class Term {
 public:
  Term(NodeContext& node, Value* value) : node_(&node), value_(value) {}
  static Term input(NodeContext& node, int index) { return {node, node.input(index)}; }

  operator Value*() const { return value_; }  // NOLINT(google-explicit-constructor)
  ElementType element() const { return value_->type().element; }
  // A constant of the same element type.
  Term scalar(double number) const { return {*node_, node_->scalar_like(value_, number)}; }

  // The op on this and any further inputs.
  Term apply(const Op& op, std::vector<Value*> others = {}, Attributes attributes = {}) const;
  Term activate(const Activation& activation) const { return apply(ops::activate, {}, activation); }
  Term cast(ElementType to) const { return {*node_, node_->cast(value_, to)}; }
  // Of a condition.
  Term choose(Value* if_true, Value* if_false) const;
  // Drops the axes.
  Term reduce(Reduction reduction, const Shape& axes) const;

  Term shape() const;
  // A vector of the sizes on these axes.
  Term sizes(const Shape& axes) const;
  Term gather(const Shape& indices, int64_t axis = 0) const;
  Term slice(Value* begins, Value* ends, const Shape& axes) const;
  Term transpose(Shape permutation) const;
  Term unsqueeze(const Shape& axes) const;
  // To the concatenation of int64 vectors.
  Term reshape(std::vector<Value*> sizes) const;
  Term concat(std::vector<Value*> others, int64_t axis = 0) const;
  std::vector<Term> split(int64_t parts, int64_t axis) const;

 private:
  NodeContext* node_;
  Value* value_;
};

Term operator+(const Term& first, const Term& second);
Term operator-(const Term& first, const Term& second);
Term operator*(const Term& first, const Term& second);
Term operator/(const Term& first, const Term& second);
Term operator<(const Term& first, const Term& second);

inline Term operator+(const Term& first, double second) {
  return first + first.scalar(second);
}
inline Term operator-(const Term& first, double second) {
  return first - first.scalar(second);
}
inline Term operator-(double first, const Term& second) {
  return second.scalar(first) - second;
}
inline Term operator*(const Term& first, double second) {
  return first * first.scalar(second);
}
inline Term operator/(const Term& first, double second) {
  return first / first.scalar(second);
}

}  // namespace graphmill::tensorflow
