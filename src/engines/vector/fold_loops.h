// The innermost loops of reduction and pooling. NaN wins in max and min.
#pragma once

#include <cmath>
#include <cstdint>

namespace graphmill::vector {

enum class FoldKind : std::uint8_t { sum, max, min };

// A Reduce cuts a longer row into parts, which threads can share.
constexpr std::int64_t longest_whole_row = 32768;

// Folds each of `rows` consecutive rows into one float. A sum is divided by `divisor`. For rows up to
// longest_whole_row, the bits are those of a Reduce.
void fold_rows(FoldKind kind, const float* source, std::int64_t rows, std::int64_t columns, float divisor,
               float* target);

// A quick way to rule out NaN and infinities.
inline bool has_finite_sum(const float* source, std::int64_t count) {
  float sum = 0;
  fold_rows(FoldKind::sum, source, 1, count, 1, &sum);
  return std::isfinite(sum);
}

// Where the points that fold_points combines lie. They form lines, of which the last may be short. Each line
// is folded first, which also keeps the rounding error of a long sum small. Strides are in floats.
struct PointGrid {
  std::int64_t points;
  std::int64_t points_per_line;
  std::int64_t point_stride;
  std::int64_t line_stride;
};

// Folds the points, each of `channels` consecutive floats, into one point. A sum is divided by `divisor`.
void fold_points(FoldKind kind, const float* source, const PointGrid& grid, std::int64_t channels,
                 float divisor, float* target);

}  // namespace graphmill::vector
