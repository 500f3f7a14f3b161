// The vocabulary in which importers and passes compose ops. Each operator or function adds its nodes to the
// graph, so a formula is written as one: `x / (abs(x) + 1)`.
//
// C++ evaluates operands in any order, so nodes may be added in any order. Only edges give the order of a
// run.
#pragma once

#include <variant>

#include "ir/graph.h"
#include "ops/elementwise/activation.h"
#include "ops/elementwise/binary.h"
#include "ops/reduction/reduction.h"

namespace graphmill::compose {

class Composer;
class Indices;
class Operand;

// The end of a slice that takes the rest of an axis.
constexpr int64_t to_the_end = std::numeric_limits<int64_t>::max();

// A value, and the composer that adds what is computed from it. An optional input that is left out is null.
// Sizes and indices that are computed here are int64.
class Term {
 public:
  Term() = default;
  Term(std::nullptr_t) {}  // NOLINT(google-explicit-constructor)
  Term(Composer& composer, Value* value) : composer_(&composer), value_(value) {}

  operator Value*() const { return value_; }  // NOLINT(google-explicit-constructor)
  Value* operator->() const { return value_; }
  Composer& composer() const { return *composer_; }
  ElementType element() const { return value_->type().element; }
  // Refuses a value whose rank is unknown.
  int rank() const;
  // Another output of the same node.
  Term output(int index) const { return {*composer_, &value_->producer().output(index)}; }

  // A constant of the same element type. A value stays as it is.
  Term scalar(const Operand& number) const;
  // Zero, false or the empty string, as a scalar.
  Term zero() const;

  // The op on this and any further inputs.
  Term apply(const Op& op, std::vector<Value*> others = {}, Attributes attributes = {}) const;
  Term activate(const Activation& activation) const;
  // Adds nothing where the type is already right.
  Term cast(ElementType to) const;
  // Half floats as float32 and integers as float64, for steps that would overflow or round in their own type.
  Term widened() const;
  // Drops the axes. An empty list means all.
  Term reduce(Reduction reduction, const Shape& axes) const;
  // Keeps the axes, with size 1. An empty list means none.
  Term reduce_keeping(Reduction reduction, const Indices& axes) const;

  // Sizes as vectors, of which shapes are made. Negative axes count from the end.
  Term shape() const;
  Term size(int64_t axis) const { return sizes({axis}); }
  Term sizes(const Shape& axes) const;
  Term sizes_between(int64_t first, int64_t end = to_the_end) const;
  // Their product.
  Term size_over(const Shape& axes) const;
  // The axes from `first` on. Only a negative `first` needs a known rank.
  Term axes_from(int64_t first) const;
  // Sizes as scalars.
  Term length(int64_t axis) const;
  Term axis_count() const;
  Term element_count() const;

  // To the concatenation of vectors and numbers. One size may be -1, and zero means zero.
  Term reshape(std::initializer_list<Operand> sizes) const;
  Term reshape(const std::vector<Term>& sizes) const;
  // A vector of all the elements.
  Term flattened() const;
  // The one element, as a scalar.
  Term only_element() const;
  Term squeeze(const Shape& axes) const;
  Term unsqueeze(const Shape& axes) const;
  // These add trailing axes of size 1, so that the first axis broadcasts along `axis` of `like`, or along its
  // first. Only the former needs known ranks.
  Term aligned_at(int64_t axis, Term like) const;
  Term aligned_to_front(Term like) const;
  // Broadcasts against a shape.
  Term expand(const Indices& shape) const;
  Term transpose(Shape permutation) const;

  Term gather(const Indices& indices, int64_t axis = 0) const;
  // The entry at `index` of the axis, which goes.
  Term at(int64_t index, int64_t axis = 0) const;
  // Of the leading axes, or of those listed.
  Term slice(const Indices& begins, const Indices& ends) const;
  Term slice(const Indices& begins, const Indices& ends, const Indices& axes) const;
  Term slice(const Indices& begins, const Indices& ends, const Indices& axes, const Indices& steps) const;
  Term slice_on(int64_t axis, int64_t begin, int64_t end, int64_t step = 1) const;
  std::vector<Term> split(int64_t parts, int64_t axis) const;

 private:
  Composer* composer_ = nullptr;
  Value* value_ = nullptr;
};

// A term, or a plain number that takes the element type of the term that it meets.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(Term term) : content_(term) {}
  Operand(std::integral auto number) : content_(static_cast<int64_t>(number)) {}
  Operand(std::floating_point auto number) : content_(static_cast<double>(number)) {}
  // NOLINTEND(google-explicit-constructor)

  // Null for a number.
  const Term* term() const { return std::get_if<Term>(&content_); }

 private:
  friend class Term;

  std::variant<Term, int64_t, double> content_;
};

// Indices, axes or sizes: a term, or a list that becomes a constant vector.
class Indices {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Indices(Term term) : content_(term) {}
  Indices(Shape list) : content_(std::move(list)) {}
  Indices(std::initializer_list<int64_t> list) : content_(Shape(list)) {}
  // NOLINTEND(google-explicit-constructor)

  Term in(Composer& composer) const;

 private:
  std::variant<Term, Shape> content_;
};

// Where new nodes go. An importer's context for a node is one, and gives them their source's name.
class Composer {
 public:
  virtual ~Composer() = default;

  Term term(Value* value) { return {*this, value}; }
  // Returns the first output.
  Term add(const Op& op, std::vector<Value*> inputs, Attributes attributes = {});
  std::vector<Value*> add_all(const Op& op, std::vector<Value*> inputs, Attributes attributes = {});

  Term constant(Tensor tensor);
  Term scalar(int64_t number, ElementType element = ElementType::int64);
  // Of int64.
  Term vector(const Shape& numbers);
  Term string(std::string text);

 private:
  virtual Node& add_node(const Op& op, std::vector<Value*> inputs, Attributes attributes) = 0;
};

// An elementwise op on two operands, of which at least one is a term.
Term apply(const Op& op, const Operand& first, const Operand& second);

// The operators are templates, so that C++ never prefers arithmetic on the pointer that a term converts to.
template <typename First, typename Second>
concept HasTerm = std::same_as<First, Term> || std::same_as<Second, Term>;

template <typename First, HasTerm<First> Second>
Term operator+(First first, Second second) {
  return apply(ops::add, first, second);
}
template <typename First, HasTerm<First> Second>
Term operator-(First first, Second second) {
  return apply(ops::sub, first, second);
}
template <typename First, HasTerm<First> Second>
Term operator*(First first, Second second) {
  return apply(ops::mul, first, second);
}
template <typename First, HasTerm<First> Second>
Term operator/(First first, Second second) {
  return apply(ops::div, first, second);
}
template <typename First, HasTerm<First> Second>
Term operator<(First first, Second second) {
  return apply(ops::less, first, second);
}
template <typename First, HasTerm<First> Second>
Term operator<=(First first, Second second) {
  return apply(ops::less_or_equal, first, second);
}
template <typename First, HasTerm<First> Second>
Term operator>(First first, Second second) {
  return second < first;
}
template <typename First, HasTerm<First> Second>
Term operator>=(First first, Second second) {
  return second <= first;
}
Term operator-(Term x);

// Of booleans. `==`, `!`, `&&` and `||` keep their meaning for pointers.
Term operator&(Term first, Term second);
Term operator|(Term first, Term second);
Term logical_not(Term x);
Term equal(Term first, const Operand& second);
// At least one of the choices is a term.
Term where(Term condition, const Operand& if_true, const Operand& if_false);

Term min(Term first, const Operand& second);
Term max(Term first, const Operand& second);
Term pow(Term base, const Operand& exponent);
Term floor_div(Term dividend, const Operand& divisor);
Term floor_mod(Term dividend, const Operand& divisor);

Term abs(Term x);
Term exp(Term x);
Term expm1(Term x);
Term floor(Term x);
Term log(Term x);
Term sqrt(Term x);
Term square(Term x);
Term is_nan(Term x);
Term sigmoid(Term x);
Term tanh(Term x);
// Of integers too.
Term relu(Term x);
Term softsign(Term x);
Term invert_bits(Term x);

Term matmul(Term left, Term right);
Term concat(const std::vector<Term>& parts, int64_t axis = 0);
// The vector 0, 1, 2 and so on, below a count of one element.
Term indices_below(Term count);
// A tensor of that shape whose elements are their own row-major positions.
Term positions_in(Term shape);

// first, first + 1 and so on, below the limit.
Shape counting(int64_t first, int64_t limit);

}  // namespace graphmill::compose
