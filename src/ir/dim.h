// Symbolic dimensions: canonical integer polynomials over the symbols in a model's input shapes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/tensor.h"

namespace graphmill {

// Every symbol lies in [0, largest_symbol_value], which lets min, max and comparisons be decided early.
constexpr int64_t largest_symbol_value = 0x7fffffff;

// The sizes that symbols have in one run.
using Bindings = std::vector<std::pair<std::string, int64_t>>;

struct Polynomial;

// A constant, an expression, or unknown. Arithmetic never fails: on an unknown operand, an overflow, a
// division by zero or an expression that grows too large, the result is unknown. Constants need no heap.
class Dim {
 public:
  Dim(int64_t value = 0) : value_(value) {}  // NOLINT(google-explicit-constructor)
  static Dim symbol(std::string_view name);
  static Dim unknown();

  bool is_known() const { return known_; }
  bool is_constant() const { return known_ && !expression_; }
  // Only for constants.
  int64_t value() const;
  // Set where the dimension is one symbol and nothing else.
  std::optional<std::string> symbol_name() const;
  // Bounds over all bindings. `(a - b).lowest() >= 0` proves a >= b.
  int64_t lowest() const;
  int64_t highest() const;
  // A constant, unless the result is unknown or a symbol is missing from the bindings.
  Dim evaluate(const Bindings& bindings) const;

  // Provably equal, so an unknown dimension equals nothing, not even itself. `a != b` proves nothing.
  friend bool operator==(const Dim& first, const Dim& second);

 private:
  friend struct DimAlgebra;

  int64_t value_;
  std::shared_ptr<const Polynomial> expression_;
  bool known_ = true;
};

using Dims = std::vector<Dim>;

// Provably different under every binding.
bool differ(const Dim& first, const Dim& second);

Dim operator+(const Dim& first, const Dim& second);
Dim operator-(const Dim& first, const Dim& second);
Dim operator*(const Dim& first, const Dim& second);
// Common factors cancel, so batch*length*768 / (batch*length*12) is 64, even though batch may be zero.
Dim floor_divide(const Dim& dividend, const Dim& divisor);
// For a positive divisor.
Dim ceil_divide(const Dim& dividend, const Dim& divisor);
Dim min(const Dim& first, const Dim& second);
Dim max(const Dim& first, const Dim& second);
// The size that two compatible sizes broadcast to. The caller checks that they are compatible.
Dim broadcast(const Dim& first, const Dim& second);

Dim product(std::span<const Dim> dims);
Dims dims_of(std::span<const int64_t> values);
// Set where all are constants.
std::optional<Shape> constants_of(std::span<const Dim> dims);
bool all_known(std::span<const Dim> dims);

// "2*batch + 1", "?" and "[batch, 3]", as the text form reads them.
std::string to_string(const Dim& dim);
std::string to_string(const Dims& dims);

}  // namespace graphmill
