// Division, min, max and broadcast of dimensions, each brought to a canonical form.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "ir/polynomial.h"

namespace graphmill {
namespace {

using Kind = Atom::Kind;

Dim function_of(Kind kind, std::string_view name, Dims operands, Interval bounds) {
  const std::string list = to_string(operands);
  std::string text = std::string(name) + '(' + list.substr(1, list.size() - 2) + ')';
  return DimAlgebra::of(
      {.kind = kind, .operands = std::move(operands), .bounds = bounds, .text = std::move(text)});
}

int64_t floor_quotient(int64_t dividend, int64_t positive_divisor) {
  return (dividend / positive_divisor) - (dividend % positive_divisor < 0 ? 1 : 0);
}

// The quotient, where long division leaves nothing over.
std::optional<Dim> exact_quotient(Dim rest, const Dim& divisor) {
  const Term leader = DimAlgebra::terms(divisor).front();
  Dim quotient = 0;
  while (rest.is_known() && !rest.is_constant()) {
    const Term top = DimAlgebra::terms(rest).front();
    if (top.coefficient % leader.coefficient != 0) return std::nullopt;
    if (!std::ranges::includes(top.factors, leader.factors, comes_before)) return std::nullopt;
    Term part{top.coefficient / leader.coefficient, {}};
    std::ranges::set_difference(top.factors, leader.factors, std::back_inserter(part.factors), comes_before);
    const Dim step = DimAlgebra::sum({part});
    quotient = quotient + step;
    rest = rest - (step * divisor);
    if (!quotient.is_known()) return std::nullopt;
  }
  return rest == 0 ? std::optional(quotient) : std::nullopt;
}

Dim divide_by_expression(const Dim& dividend, const Dim& divisor) {
  Terms primitive = DimAlgebra::terms(divisor);
  int64_t common = 0;
  for (const Term& term : primitive) common = std::gcd(common, term.coefficient);
  for (Term& term : primitive) term.coefficient /= common;
  if (const std::optional<Dim> quotient = exact_quotient(dividend, DimAlgebra::sum(primitive))) {
    return floor_divide(*quotient, common);
  }
  const Interval range = DimAlgebra::bounds(dividend);
  const long double largest = std::max(std::abs(range.low), std::abs(range.high));
  const bool is_natural = range.low >= 0 && divisor.lowest() >= 0;
  return function_of(Kind::floor_divide, "floor_divide", {dividend, divisor},
                     {is_natural ? 0 : -largest, largest});
}

// For a dividend with no multiple of the divisor left in it, and an offset in [0, divisor).
Dim divide_remainder(Terms terms, int64_t offset, int64_t divisor) {
  if (terms.empty()) return 0;
  int64_t common = divisor;
  for (const Term& term : terms) common = std::gcd(common, term.coefficient);
  for (Term& term : terms) term.coefficient /= common;
  const Dim variable = DimAlgebra::sum(std::move(terms));
  offset /= common;
  divisor /= common;
  // Strided layers in a row would otherwise nest ever deeper.
  const Atom* inner = DimAlgebra::atom(variable);
  if (inner != nullptr && inner->kind == Kind::floor_divide && inner->operands[1].is_constant()) {
    return floor_divide(inner->operands[0] + (inner->operands[1] * offset), inner->operands[1] * divisor);
  }
  Dim dividend = variable + offset;
  if (!dividend.is_known()) return dividend;
  const Interval range = DimAlgebra::bounds(dividend);
  const Interval bounds{std::floor(range.low / divisor), std::floor(range.high / divisor)};
  if (bounds.low == bounds.high) return static_cast<int64_t>(bounds.low);
  return function_of(Kind::floor_divide, "floor_divide", {dividend, divisor}, bounds);
}

// The operands of both, with nested calls of the same function opened up, sorted and without repeats.
Dims operands_of(Kind kind, const Dim& first, const Dim& second) {
  Dims operands;
  for (const Dim& dim : {first, second}) {
    const Atom* atom = DimAlgebra::atom(dim);
    if (atom != nullptr && atom->kind == kind) {
      operands.insert(operands.end(), atom->operands.begin(), atom->operands.end());
    } else {
      operands.push_back(dim);
    }
  }
  std::ranges::sort(operands, {}, [](const Dim& dim) { return to_string(dim); });
  operands.erase(std::unique(operands.begin(), operands.end()), operands.end());
  return operands;
}

// Drops each operand that another makes needless.
template <typename Predicate>
void drop_needless(Dims& operands, const Predicate& is_needless_beside) {
  for (size_t index = operands.size(); index-- > 0;) {
    const Dim& operand = operands[index];
    const auto outdoes = [&](const Dim& other) {
      return &other != &operand && is_needless_beside(operand, other);
    };
    if (std::ranges::any_of(operands, outdoes)) operands.erase(operands.begin() + static_cast<int>(index));
  }
}

bool is_call_with(Kind kind, const Dim& call, const Dim& operand) {
  const Atom* atom = DimAlgebra::atom(call);
  return atom != nullptr && atom->kind == kind &&
         std::find(atom->operands.begin(), atom->operands.end(), operand) != atom->operands.end();
}

bool is_at_most(const Dim& first, const Dim& second) {
  if (DimAlgebra::bounds(first).high <= DimAlgebra::bounds(second).low) return true;
  return is_call_with(Kind::min, first, second) || is_call_with(Kind::max, second, first) ||
         (second - first).lowest() >= 0;
}

Dim extreme(Kind kind, const Dim& first, const Dim& second) {
  const bool is_min = kind == Kind::min;
  if (!first.is_known() || !second.is_known()) return Dim::unknown();
  if (first.is_constant() && second.is_constant())
    return (first.value() < second.value()) == is_min ? first : second;
  Dims operands = operands_of(kind, first, second);
  drop_needless(operands, [&](const Dim& operand, const Dim& other) {
    return is_min ? is_at_most(other, operand) : is_at_most(operand, other);
  });
  if (operands.size() == 1) return operands.front();
  const auto pick = [&](long double left, long double right) {
    return (left < right) == is_min ? left : right;
  };
  const Interval left = DimAlgebra::bounds(first);
  const Interval right = DimAlgebra::bounds(second);
  return function_of(kind, is_min ? "min" : "max", operands,
                     {pick(left.low, right.low), pick(left.high, right.high)});
}

}  // namespace

Dim floor_divide(const Dim& dividend, const Dim& divisor) {
  if (!dividend.is_known() || !divisor.is_known() || divisor == 0) return Dim::unknown();
  if (!divisor.is_constant()) return divide_by_expression(dividend, divisor);
  if (divisor.value() < 0) return floor_divide(0 - dividend, 0 - divisor);
  const int64_t by = divisor.value();
  if (dividend.is_constant()) return floor_quotient(dividend.value(), by);
  Terms whole;
  Terms rest;
  int64_t offset = 0;
  for (Term& term : DimAlgebra::terms(dividend)) {
    if (term.factors.empty()) {
      offset = (term.coefficient % by) + (term.coefficient % by < 0 ? by : 0);
      whole.push_back({floor_quotient(term.coefficient, by), {}});
    } else if (term.coefficient % by == 0) {
      whole.push_back({term.coefficient / by, std::move(term.factors)});
    } else {
      rest.push_back(std::move(term));
    }
  }
  return DimAlgebra::sum(std::move(whole)) + divide_remainder(std::move(rest), offset, by);
}

Dim ceil_divide(const Dim& dividend, const Dim& divisor) {
  return floor_divide(dividend - 1, divisor) + 1;
}

Dim min(const Dim& first, const Dim& second) {
  return extreme(Kind::min, first, second);
}

Dim max(const Dim& first, const Dim& second) {
  return extreme(Kind::max, first, second);
}

Dim broadcast(const Dim& first, const Dim& second) {
  if (first == 1 || first == second) return second;
  if (second == 1 || first.is_constant()) return first;
  if (second.is_constant()) return second;
  if (!first.is_known() || !second.is_known()) return Dim::unknown();
  Dims operands = operands_of(Kind::broadcast, first, second);
  // A table of positions cut to min(length, 512) is 1 or the length wherever it broadcasts with the length.
  drop_needless(operands, [](const Dim& operand, const Dim& other) {
    const auto keeps_one = [&](const Dim& limit) { return limit == other || limit.lowest() >= 1; };
    return is_call_with(Kind::min, operand, other) &&
           std::ranges::all_of(DimAlgebra::atom(operand)->operands, keeps_one);
  });
  if (operands.size() == 1) return operands.front();
  const long double high = std::max(DimAlgebra::bounds(first).high, DimAlgebra::bounds(second).high);
  return function_of(Kind::broadcast, "broadcast", operands, {0, high});
}

}  // namespace graphmill
