#include "import/tensorflow/term.h"

#include "import/compose/builder.h"
#include "ops/elementwise/binary.h"
#include "ops/indexing/indexing.h"
#include "ops/shape/movement.h"

namespace graphmill::tensorflow {

Term Term::apply(const Op& op, std::vector<Value*> others, Attributes attributes) const {
  others.insert(others.begin(), value_);
  return {*node_, node_->add(op, std::move(others), std::move(attributes))};
}

Term Term::choose(Value* if_true, Value* if_false) const {
  return apply(ops::where, {if_true, if_false});
}

Term Term::reduce(Reduction reduction, const Shape& axes) const {
  return apply(ops::reduce, {node_->integers(axes)}, ReduceAttributes{reduction, false});
}

Term Term::shape() const {
  return apply(ops::shape_of);
}

Term Term::sizes(const Shape& axes) const {
  return shape().gather(axes);
}

Term Term::gather(const Shape& indices, int64_t axis) const {
  return apply(ops::gather, {node_->integers(indices)}, AxisAttributes{axis});
}

Term Term::slice(Value* begins, Value* ends, const Shape& axes) const {
  return apply(ops::slice, {begins, ends, node_->integers(axes)});
}

Term Term::transpose(Shape permutation) const {
  return apply(ops::transpose, {}, TransposeAttributes{std::move(permutation)});
}

Term Term::unsqueeze(const Shape& axes) const {
  return apply(ops::unsqueeze, {node_->integers(axes)});
}

Term Term::reshape(std::vector<Value*> sizes) const {
  return {*node_, compose::reshape(*node_, value_, std::move(sizes))};
}

Term Term::concat(std::vector<Value*> others, int64_t axis) const {
  return apply(ops::concat, std::move(others), AxisAttributes{axis});
}

std::vector<Term> Term::split(int64_t parts, int64_t axis) const {
  std::vector<Term> terms;
  terms.reserve(parts);
  for (Value* part : node_->add_all(ops::split, {value_}, SplitAttributes{axis, parts}))
    terms.emplace_back(*node_, part);
  return terms;
}

Term operator+(const Term& first, const Term& second) {
  return first.apply(ops::add, {second});
}

Term operator-(const Term& first, const Term& second) {
  return first.apply(ops::sub, {second});
}

Term operator*(const Term& first, const Term& second) {
  return first.apply(ops::mul, {second});
}

Term operator/(const Term& first, const Term& second) {
  return first.apply(ops::div, {second});
}

Term operator<(const Term& first, const Term& second) {
  return first.apply(ops::less, {second});
}

}  // namespace graphmill::tensorflow
