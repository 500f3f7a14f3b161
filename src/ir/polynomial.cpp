#include "ir/polynomial.h"

#include <algorithm>
#include <limits>

namespace graphmill {
namespace {

// Beyond this an expression costs more to carry than the general path costs to run.
constexpr size_t longest_expression = 1000;

bool term_comes_before(const Term& first, const Term& second) {
  if (first.factors.size() != second.factors.size()) return first.factors.size() > second.factors.size();
  return std::ranges::lexicographical_compare(first.factors, second.factors, comes_before);
}

Interval bounds_of(const Term& term) {
  const auto coefficient = static_cast<long double>(term.coefficient);
  Interval bounds{coefficient, coefficient};
  for (const auto& factor : term.factors) {
    const auto [low, high] =
        std::minmax({bounds.low * factor->bounds.low, bounds.low * factor->bounds.high,
                     bounds.high * factor->bounds.low, bounds.high * factor->bounds.high});
    bounds = {low, high};
  }
  return bounds;
}

void append_term(const Term& term, std::string& text) {
  const bool negative = term.coefficient < 0;
  if (!text.empty()) {
    text += negative ? " - " : " + ";
  } else if (negative) {
    text += '-';
  }
  const int64_t magnitude = std::abs(term.coefficient);
  bool needs_star = magnitude != 1 || term.factors.empty();
  if (needs_star) text += std::to_string(magnitude);
  for (const auto& factor : term.factors) {
    if (std::exchange(needs_star, true)) text += '*';
    text += factor->text;
  }
}

}  // namespace

bool comes_before(const std::shared_ptr<const Atom>& first, const std::shared_ptr<const Atom>& second) {
  return first->text < second->text;
}

Dim DimAlgebra::sum(Terms terms) {
  std::ranges::sort(terms, term_comes_before);
  Polynomial result;
  for (Term& term : terms) {
    if (result.terms.empty() || term_comes_before(result.terms.back(), term)) {
      result.terms.push_back(std::move(term));
      continue;
    }
    int64_t& coefficient = result.terms.back().coefficient;
    if (__builtin_add_overflow(coefficient, term.coefficient, &coefficient)) return Dim::unknown();
  }
  std::erase_if(result.terms, [](const Term& term) { return term.coefficient == 0; });
  if (result.terms.empty()) return 0;
  if (result.terms.front().factors.empty()) return result.terms.front().coefficient;
  for (const Term& term : result.terms) {
    // Ruling this one value out lets every coefficient be negated.
    if (term.coefficient == std::numeric_limits<int64_t>::min()) return Dim::unknown();
    const Interval bounds = bounds_of(term);
    result.bounds.low += bounds.low;
    result.bounds.high += bounds.high;
    append_term(term, result.text);
  }
  if (result.text.size() > longest_expression) return Dim::unknown();
  Dim dim;
  dim.expression_ = std::make_shared<const Polynomial>(std::move(result));
  return dim;
}

Dim DimAlgebra::of(Atom atom) {
  return sum({{1, {std::make_shared<const Atom>(std::move(atom))}}});
}

Terms DimAlgebra::terms(const Dim& dim) {
  if (dim.expression_) return dim.expression_->terms;
  return dim.value_ == 0 ? Terms{} : Terms{{dim.value_, {}}};
}

Interval DimAlgebra::bounds(const Dim& dim) {
  if (dim.expression_) return dim.expression_->bounds;
  if (dim.known_) return {static_cast<long double>(dim.value_), static_cast<long double>(dim.value_)};
  return {std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max()};
}

const Atom* DimAlgebra::atom(const Dim& dim) {
  if (!dim.expression_ || dim.expression_->terms.size() != 1) return nullptr;
  const Term& term = dim.expression_->terms.front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front().get() : nullptr;
}

}  // namespace graphmill
