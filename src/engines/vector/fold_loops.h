// Folds of float32 rows, for other kernels. NaN wins in max and min.
#pragma once

#include <cmath>

#include "engines/vector/reduction/reduction_loops.h"

namespace graphmill::vector {

enum class FoldKind : std::uint8_t { sum, max, min };

// Folds each of `rows` consecutive rows into one float. A sum is divided by `divisor`. For rows up to
// longest_whole_row, the bits are those of a Reduce.
inline void fold_rows(FoldKind kind, const float* source, int64_t rows, int64_t columns, float divisor,
                      float* target) {
  const Reduction extreme = kind == FoldKind::max ? Reduction::max : Reduction::min;
  reduction_loop_for(kind == FoldKind::sum ? Reduction::mean : extreme, ElementType::float32)(
      {.source = source, .target = target, .count = rows, .length = columns, .stride = 1}, divisor);
}

// A quick way to rule out NaN and infinities.
inline bool has_finite_sum(const float* source, int64_t count) {
  float sum = 0;
  fold_rows(FoldKind::sum, source, 1, count, 1, &sum);
  return std::isfinite(sum);
}

}  // namespace graphmill::vector
