// The representation behind Dim.
#pragma once

#include "ir/dim.h"

namespace graphmill {

// Bounds, in a type that holds every int64 exactly and does not overflow.
struct Interval {
  long double low = 0;
  long double high = 0;
};

// What a polynomial cannot express: a symbol, or a function of other dimensions.
struct Atom {
  enum class Kind : std::uint8_t { symbol, floor_divide, min, max, broadcast };

  Kind kind = Kind::symbol;
  std::string name;
  Dims operands;
  Interval bounds;
  // Canonical, so it also serves to compare and order atoms.
  std::string text;
};

struct Term {
  int64_t coefficient = 0;
  // Sorted by text.
  std::vector<std::shared_ptr<const Atom>> factors;
};

// Sorted by falling degree, then by factors. Multiplication keeps that order, as long division needs.
using Terms = std::vector<Term>;

struct Polynomial {
  Terms terms;
  Interval bounds;
  std::string text;
};

struct DimAlgebra {
  // Sorts the terms and joins like ones.
  static Dim sum(Terms terms);
  static Dim of(Atom atom);
  static Terms terms(const Dim& dim);
  static Interval bounds(const Dim& dim);
  // Null unless the dimension is one atom and nothing else.
  static const Atom* atom(const Dim& dim);
  static const Polynomial* expression(const Dim& dim) { return dim.expression_.get(); }
};

bool comes_before(const std::shared_ptr<const Atom>& first, const std::shared_ptr<const Atom>& second);

}  // namespace graphmill
