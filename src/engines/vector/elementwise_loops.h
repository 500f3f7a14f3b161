// The innermost loops of the elementwise kernels. A target may be the same as a source, but not overlap it.
#pragma once

#include <algorithm>

#include "engines/vector/broadcast.h"
#include "ops/elementwise/activation.h"
#include "ops/elementwise/functions.h"

namespace graphmill::vector {

// The constant exponents that Pow has a loop for.
enum class Power : std::uint8_t { inverse, half, square, cube };

// The function has a fast formula. Its runs are floats, and a truth value is 1 or 0.
void apply(FunctionId function, const Runs& runs, float* target, int64_t count);
void apply(const Activation& activation, const float* source, float* target, int64_t count);
void apply(Power power, const float* source, float* target, int64_t count);
// The runs are a boolean condition, the floats where it holds, and the floats where it does not.
void choose(const Runs& runs, float* target, int64_t count);

// The floats of a run. One that repeats is first written out to `spare`.
inline const float* dense_floats(const Run& run, float* spare, int64_t count) {
  const auto* source = static_cast<const float*>(run.data);
  if (!run.repeats) return source;
  std::fill_n(spare, count, *source);
  return spare;
}

}  // namespace graphmill::vector
