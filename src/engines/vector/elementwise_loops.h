// The innermost loops of the elementwise kernels. A target may be the same as a source, but not overlap it.
#pragma once

#include "engines/vector/broadcast.h"
#include "ops/elementwise/activation.h"

namespace graphmill::vector {

enum class UnaryFunction : std::uint8_t {
  neg,
  abs,
  floor,
  ceil,
  round,
  reciprocal,
  sqrt,
  exp,
  log,
  erf,
  softplus,
  is_nan,
  square,
  cube,
  power_half,  // Unlike sqrt, it is positive at -0 and at -infinity.
};
constexpr size_t unary_function_count = static_cast<size_t>(UnaryFunction::power_half) + 1;

// The tests, here and above, give 1 or 0.
enum class BinaryFunction : std::uint8_t { add, sub, mul, div, max, min, equal, less, less_or_equal, prelu };
constexpr size_t binary_function_count = static_cast<size_t>(BinaryFunction::prelu) + 1;

void apply(const Activation& activation, const float* source, float* target, int64_t count);
void apply(UnaryFunction function, const float* source, float* target, int64_t count);
void apply(BinaryFunction function, const Runs& runs, float* target, int64_t count);
// The runs are a boolean condition, the floats where it holds, and the floats where it does not.
void choose(const Runs& runs, float* target, int64_t count);
// The same with a float for the condition, which holds unless it is zero.
void choose_by_floats(const Runs& runs, float* target, int64_t count);

}  // namespace graphmill::vector
