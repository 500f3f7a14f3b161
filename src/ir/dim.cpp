#include "ir/dim.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "ir/polynomial.h"
#include "ir/spelling.h"

namespace graphmill {
namespace {

int64_t saturate(long double bound) {
  using Limits = std::numeric_limits<int64_t>;
  return static_cast<int64_t>(std::clamp<long double>(bound, Limits::min(), Limits::max()));
}

Dim evaluate_atom(const Atom& atom, const Bindings& bindings) {
  if (atom.kind == Atom::Kind::symbol) {
    const auto found = std::ranges::find(bindings, atom.name, &Bindings::value_type::first);
    return found == bindings.end() ? Dim::unknown() : Dim(found->second);
  }
  Dim result = atom.operands.front().evaluate(bindings);
  for (size_t index = 1; index < atom.operands.size(); ++index) {
    const Dim operand = atom.operands[index].evaluate(bindings);
    if (atom.kind == Atom::Kind::floor_divide) result = floor_divide(result, operand);
    if (atom.kind == Atom::Kind::min) result = min(result, operand);
    if (atom.kind == Atom::Kind::max) result = max(result, operand);
    if (atom.kind == Atom::Kind::broadcast) result = broadcast(result, operand);
  }
  return result;
}

}  // namespace

Dim Dim::symbol(std::string_view name) {
  return DimAlgebra::of(
      {.name = std::string(name), .bounds = {0, largest_symbol_value}, .text = spell_name(name)});
}

Dim Dim::unknown() {
  Dim dim;
  dim.known_ = false;
  return dim;
}

int64_t Dim::value() const {
  GRAPHMILL_ASSERT(is_constant());
  return value_;
}

std::optional<std::string> Dim::symbol_name() const {
  const Atom* atom = DimAlgebra::atom(*this);
  if (atom == nullptr || atom->kind != Atom::Kind::symbol) return std::nullopt;
  return atom->name;
}

int64_t Dim::lowest() const {
  return is_constant() ? value_ : saturate(DimAlgebra::bounds(*this).low);
}

int64_t Dim::highest() const {
  return is_constant() ? value_ : saturate(DimAlgebra::bounds(*this).high);
}

Dim Dim::evaluate(const Bindings& bindings) const {
  if (!expression_) return *this;
  Dim total = 0;
  for (const Term& term : expression_->terms) {
    Dim value = term.coefficient;
    for (const auto& factor : term.factors) value = value * evaluate_atom(*factor, bindings);
    total = total + value;
  }
  return total;
}

bool operator==(const Dim& first, const Dim& second) {
  if (first.expression_ && second.expression_) {
    return first.expression_ == second.expression_ || first.expression_->text == second.expression_->text;
  }
  return first.is_constant() && second.is_constant() && first.value_ == second.value_;
}

bool differ(const Dim& first, const Dim& second) {
  if (first.is_constant() && second.is_constant()) return first.value() != second.value();
  if (first == second) return false;
  const Dim difference = first - second;
  return difference.lowest() > 0 || difference.highest() < 0;
}

Dim operator+(const Dim& first, const Dim& second) {
  if (!first.is_known() || !second.is_known()) return Dim::unknown();
  if (first.is_constant() && second.is_constant()) {
    int64_t sum = 0;
    return __builtin_add_overflow(first.value(), second.value(), &sum) ? Dim::unknown() : Dim(sum);
  }
  Terms terms = DimAlgebra::terms(first);
  for (Term& term : DimAlgebra::terms(second)) terms.push_back(std::move(term));
  return DimAlgebra::sum(std::move(terms));
}

Dim operator-(const Dim& first, const Dim& second) {
  if (first.is_constant() && second.is_constant()) {
    int64_t difference = 0;
    return __builtin_sub_overflow(first.value(), second.value(), &difference) ? Dim::unknown()
                                                                              : Dim(difference);
  }
  return first + (second * -1);
}

Dim operator*(const Dim& first, const Dim& second) {
  if (!first.is_known() || !second.is_known()) return Dim::unknown();
  if (first.is_constant() && second.is_constant()) {
    int64_t result = 0;
    return __builtin_mul_overflow(first.value(), second.value(), &result) ? Dim::unknown() : Dim(result);
  }
  Terms terms;
  const Terms right_terms = DimAlgebra::terms(second);
  for (const Term& left : DimAlgebra::terms(first)) {
    for (const Term& right : right_terms) {
      Term& term = terms.emplace_back();
      if (__builtin_mul_overflow(left.coefficient, right.coefficient, &term.coefficient))
        return Dim::unknown();
      std::ranges::merge(left.factors, right.factors, std::back_inserter(term.factors), comes_before);
    }
  }
  return DimAlgebra::sum(std::move(terms));
}

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim& dim : dims) result = result * dim;
  return result;
}

Dims dims_of(std::span<const int64_t> values) {
  return {values.begin(), values.end()};
}

std::optional<Shape> constants_of(std::span<const Dim> dims) {
  Shape values;
  for (const Dim& dim : dims) {
    if (!dim.is_constant()) return std::nullopt;
    values.push_back(dim.value());
  }
  return values;
}

bool all_known(std::span<const Dim> dims) {
  return std::ranges::all_of(dims, &Dim::is_known);
}

std::string to_string(const Dim& dim) {
  if (const Polynomial* expression = DimAlgebra::expression(dim)) return expression->text;
  return dim.is_known() ? std::to_string(dim.value()) : "?";
}

std::string to_string(const Dims& dims) {
  std::string text;
  for (const Dim& dim : dims) text += (text.empty() ? "" : ", ") + to_string(dim);
  return '[' + text + ']';
}

}  // namespace graphmill
