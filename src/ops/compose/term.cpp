#include "ops/compose/term.h"

#include <cstring>
#include <numeric>

#include "ops/common/type_rules.h"
#include "ops/elementwise/special_functions.h"
#include "ops/elementwise/unary.h"
#include "ops/indexing/indexing.h"
#include "ops/linalg/matmul.h"
#include "ops/shape/movement.h"
#include "ops/shape/shape.h"

namespace graphmill::compose {
namespace {

Term term_among(const Operand& first, const Operand& second) {
  GRAPHMILL_ASSERT(first.term() != nullptr || second.term() != nullptr);
  return first.term() != nullptr ? *first.term() : *second.term();
}

}  // namespace

Term Composer::add(const Op& op, std::vector<Value*> inputs, Attributes attributes) {
  return term(&add_node(op, std::move(inputs), std::move(attributes)).output());
}

std::vector<Value*> Composer::add_all(const Op& op, std::vector<Value*> inputs, Attributes attributes) {
  const Node& node = add_node(op, std::move(inputs), std::move(attributes));
  std::vector<Value*> outputs(node.output_count());
  for (int index = 0; index < node.output_count(); ++index) outputs[index] = &node.output(index);
  return outputs;
}

Term Composer::constant(Tensor tensor) {
  return add(ops::constant, {}, ConstantAttributes{std::move(tensor)});
}

Term Composer::scalar(int64_t number, ElementType element) {
  return constant(Tensor::from_integers(element, {}, {number}));
}

Term Composer::vector(const Shape& numbers) {
  return constant(
      Tensor::from_integers(ElementType::int64, {std::ssize(numbers)}, {numbers.begin(), numbers.end()}));
}

Term Composer::string(std::string text) {
  return constant(Tensor::from_strings({}, {std::move(text)}));
}

Term Indices::in(Composer& composer) const {
  const Term* term = std::get_if<Term>(&content_);
  return term != nullptr ? *term : composer.vector(std::get<Shape>(content_));
}

int Term::rank() const {
  if (!value_->type().shape)
    fail(ErrorKind::unsupported, "the rank of '{}' must be known before the model runs", value_->name);
  return value_->type().rank();
}

Term Term::scalar(const Operand& number) const {
  if (const Term* term = number.term()) return *term;
  // A double does not hold every int64.
  if (const auto* whole = std::get_if<int64_t>(&number.content_)) return composer_->scalar(*whole, element());
  return composer_->constant(Tensor::from_doubles(element(), {}, {std::get<double>(number.content_)}));
}

Term Term::zero() const {
  if (element() == ElementType::handle) fail(ErrorKind::unsupported, "a resource or variant has no zero");
  Tensor zero = Tensor::uninitialised(element(), {});
  std::memset(zero.data, 0, zero.bytes());
  return composer_->constant(std::move(zero));
}

Term Term::apply(const Op& op, std::vector<Value*> others, Attributes attributes) const {
  others.insert(others.begin(), value_);
  return composer_->add(op, std::move(others), std::move(attributes));
}

Term Term::activate(const Activation& activation) const {
  return apply(ops::activate, {}, activation);
}

Term Term::cast(ElementType to) const {
  return element() == to ? *this : apply(ops::cast, {}, CastAttributes{to});
}

Term Term::widened() const {
  const bool is_narrow_float = is_float(element()) && element() != ElementType::float64;
  return cast(is_narrow_float ? ElementType::float32 : ElementType::float64);
}

Term Term::reduce(Reduction reduction, const Shape& axes) const {
  return apply(ops::reduce, {composer_->vector(axes)},
               ReduceAttributes{.reduction = reduction, .keep_dims = false});
}

Term Term::reduce_keeping(Reduction reduction, const Indices& axes) const {
  return apply(ops::reduce, {axes.in(*composer_)},
               ReduceAttributes{.reduction = reduction, .empty_means_all = false});
}

Term Term::shape() const {
  return apply(ops::shape_of);
}

Term Term::sizes(const Shape& axes) const {
  return shape().gather(axes);
}

Term Term::sizes_between(int64_t first, int64_t end) const {
  return shape().slice({first}, {end});
}

Term Term::size_over(const Shape& axes) const {
  Term product = composer_->vector({1});
  for (const int64_t axis : axes) product = product * size(axis);
  return product;
}

Term Term::axes_from(int64_t first) const {
  if (first < 0) first = normalise_axis(first, rank());
  if (value_->type().shape) return composer_->vector(counting(first, rank()));
  const Term limit = shape().shape().apply(ops::squeeze);
  return limit.scalar(first).apply(ops::range, {limit, limit.scalar(1)});
}

Term Term::length(int64_t axis) const {
  return shape().at(axis);
}

Term Term::axis_count() const {
  return shape().length(0);
}

Term Term::element_count() const {
  return shape().apply(ops::reduce, {},
                       ReduceAttributes{.reduction = Reduction::product, .keep_dims = false});
}

Term Term::reshape(std::initializer_list<Operand> sizes) const {
  std::vector<Term> parts;
  // Neighbouring numbers share a constant.
  Shape numbers;
  for (const Operand& size : sizes) {
    if (size.term() == nullptr) {
      numbers.push_back(std::get<int64_t>(size.content_));
      continue;
    }
    if (!numbers.empty()) parts.push_back(composer_->vector(std::exchange(numbers, {})));
    parts.push_back(*size.term());
  }
  if (!numbers.empty() || parts.empty()) parts.push_back(composer_->vector(numbers));
  return reshape(parts);
}

Term Term::reshape(const std::vector<Term>& sizes) const {
  return apply(ops::reshape, {sizes.size() == 1 ? sizes.front() : concat(sizes)},
               ReshapeAttributes{.allow_zero = true});
}

Term Term::flattened() const {
  return value_->type().has_rank(1) ? *this : reshape({-1});
}

Term Term::only_element() const {
  return value_->type().has_rank(0) ? *this : reshape({});
}

Term Term::squeeze(const Shape& axes) const {
  return apply(ops::squeeze, {composer_->vector(axes)});
}

Term Term::unsqueeze(const Shape& axes) const {
  return axes.empty() ? *this : apply(ops::unsqueeze, {composer_->vector(axes)});
}

Term Term::aligned_at(int64_t axis, Term like) const {
  return unsqueeze(counting(rank(), like.rank() - normalise_axis(axis, like.rank())));
}

Term Term::aligned_to_front(Term like) const {
  return reshape({shape(), composer_->scalar(1).expand(like.axis_count() - axis_count())});
}

Term Term::expand(const Indices& shape) const {
  return apply(ops::expand, {shape.in(*composer_)});
}

Term Term::transpose(Shape permutation) const {
  return apply(ops::transpose, {}, TransposeAttributes{std::move(permutation)});
}

Term Term::gather(const Indices& indices, int64_t axis) const {
  return apply(ops::gather, {indices.in(*composer_)}, AxisAttributes{axis});
}

Term Term::at(int64_t index, int64_t axis) const {
  return gather(composer_->scalar(index), axis);
}

Term Term::slice(const Indices& begins, const Indices& ends) const {
  return apply(ops::slice, {begins.in(*composer_), ends.in(*composer_)});
}

Term Term::slice(const Indices& begins, const Indices& ends, const Indices& axes) const {
  return apply(ops::slice, {begins.in(*composer_), ends.in(*composer_), axes.in(*composer_)});
}

Term Term::slice(const Indices& begins, const Indices& ends, const Indices& axes,
                 const Indices& steps) const {
  return apply(ops::slice,
               {begins.in(*composer_), ends.in(*composer_), axes.in(*composer_), steps.in(*composer_)});
}

Term Term::slice_on(int64_t axis, int64_t begin, int64_t end, int64_t step) const {
  return slice({begin}, {end}, {axis}, {step});
}

std::vector<Term> Term::split(int64_t parts, int64_t axis) const {
  const Term first = apply(ops::split, {}, SplitAttributes{.axis = axis, .parts = parts});
  std::vector<Term> terms(parts);
  for (int index = 0; index < parts; ++index) terms[index] = first.output(index);
  return terms;
}

Term apply(const Op& op, const Operand& first, const Operand& second) {
  const Term like = term_among(first, second);
  return like.composer().add(op, {like.scalar(first), like.scalar(second)});
}

Term operator-(Term x) {
  return x.apply(ops::neg);
}

Term operator&(Term first, Term second) {
  return apply(ops::logical_and, first, second);
}

Term operator|(Term first, Term second) {
  return apply(ops::logical_or, first, second);
}

Term logical_not(Term x) {
  return x.apply(ops::logical_not);
}

Term equal(Term first, const Operand& second) {
  return apply(ops::equal, first, second);
}

Term where(Term condition, const Operand& if_true, const Operand& if_false) {
  const Term like = term_among(if_true, if_false);
  return condition.apply(ops::where, {like.scalar(if_true), like.scalar(if_false)});
}

Term min(Term first, const Operand& second) {
  return apply(ops::min, first, second);
}

Term max(Term first, const Operand& second) {
  return apply(ops::max, first, second);
}

Term pow(Term base, const Operand& exponent) {
  return apply(ops::pow, base, exponent);
}

Term floor_div(Term dividend, const Operand& divisor) {
  return apply(ops::floor_div, dividend, divisor);
}

Term floor_mod(Term dividend, const Operand& divisor) {
  return apply(ops::floor_mod, dividend, divisor);
}

Term abs(Term x) {
  return x.apply(ops::abs);
}

Term exp(Term x) {
  return x.apply(ops::exp);
}

Term expm1(Term x) {
  return x.apply(ops::expm1);
}

Term floor(Term x) {
  return x.apply(ops::floor);
}

Term log(Term x) {
  return x.apply(ops::log);
}

Term sqrt(Term x) {
  return x.apply(ops::sqrt);
}

Term square(Term x) {
  return x * x;
}

Term is_nan(Term x) {
  return x.apply(ops::is_nan);
}

Term sigmoid(Term x) {
  return x.activate({ActivationKind::sigmoid});
}

Term tanh(Term x) {
  return x.activate({ActivationKind::tanh});
}

Term relu(Term x) {
  return is_float(x.element()) ? x.activate({ActivationKind::clip, 0, std::numeric_limits<float>::infinity()})
                               : max(x, 0);
}

Term softsign(Term x) {
  return x / (abs(x) + 1);
}

Term invert_bits(Term x) {
  return apply(ops::bit_xor, x, -1);
}

Term matmul(Term left, Term right) {
  return left.apply(ops::mat_mul, {right});
}

Term concat(const std::vector<Term>& parts, int64_t axis) {
  return parts.front().composer().add(ops::concat, {parts.begin(), parts.end()}, AxisAttributes{axis});
}

Term indices_below(Term count) {
  const Term limit = count.cast(ElementType::int64).only_element();
  return limit.scalar(0).apply(ops::range, {limit, limit.scalar(1)});
}

Term positions_in(Term shape) {
  return indices_below(shape.reduce(Reduction::product, {})).reshape({shape});
}

Shape counting(int64_t first, int64_t limit) {
  Shape values(std::max<int64_t>(limit - first, 0));
  std::iota(values.begin(), values.end(), first);
  return values;
}

}  // namespace graphmill::compose
