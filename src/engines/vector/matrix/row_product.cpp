#include "engines/vector/matrix/row_product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/matrix/row_product.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engines/vector/matrix/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

// So many sums at once that none waits for its own last addition.
constexpr int sums_at_once = 4;

template <int Vectors>
HWY_INLINE void sum_columns(const float* row, const StridedMatrix& matrix, int64_t first, int64_t last_lanes,
                            float* output) {
  const Floats d;
  Tile<1, Vectors> sums;
  start_tile<1, Vectors>(nullptr, last_lanes, sums);
  for (int64_t index = 0; index < matrix.rows; ++index) {
    const Vector factor = hn::Set(d, row[index]);
    const float* values = matrix.data + index * matrix.stride + first;
    GRAPHMILL_UNROLL for (int vector = 0; vector < Vectors; ++vector) {
      const int64_t count = vector + 1 < Vectors ? lanes : last_lanes;
      sums[0][vector] = hn::MulAdd(factor, load_up_to(d, values + vector * lanes, count), sums[0][vector]);
    }
  }
  finish_tile<1, Vectors>(sums, last_lanes, {output + first});
}

void row_by_columns(const float* row, const StridedMatrix& matrix, float* output) {
  int64_t first = 0;
  for (; first + sums_at_once * lanes <= matrix.columns; first += sums_at_once * lanes) {
    sum_columns<sums_at_once>(row, matrix, first, lanes, output);
  }
  for (; first < matrix.columns; first += lanes) {
    sum_columns<1>(row, matrix, first, matrix.columns - first, output);
  }
}

template <int Rows>
HWY_INLINE void sum_rows(const float* row, const StridedMatrix& matrix, int64_t first, float* output) {
  const Floats d;
  Tile<Rows, 1> sums;
  start_tile<Rows, 1>(nullptr, lanes, sums);
  for (int64_t column = 0; column < matrix.columns; column += lanes) {
    const int64_t count = matrix.columns - column;
    const Vector factors = load_up_to(d, row + column, count);
    GRAPHMILL_UNROLL for (int index = 0; index < Rows; ++index) {
      const float* values = matrix.data + (first + index) * matrix.stride + column;
      sums[index][0] = hn::MulAdd(factors, load_up_to(d, values, count), sums[index][0]);
    }
  }
  GRAPHMILL_UNROLL for (int index = 0; index < Rows; ++index) {
    output[first + index] = hn::GetLane(hn::SumOfLanes(d, sums[index][0]));
  }
}

void row_by_rows(const float* row, const StridedMatrix& matrix, float* output) {
  int64_t first = 0;
  for (; first + sums_at_once <= matrix.rows; first += sums_at_once) {
    sum_rows<sums_at_once>(row, matrix, first, output);
  }
  for (; first < matrix.rows; ++first) sum_rows<1>(row, matrix, first, output);
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(row_by_columns);
HWY_EXPORT(row_by_rows);

void multiply_row(const float* row, const StridedMatrix& matrix, float* output) {
  HWY_DYNAMIC_DISPATCH(row_by_columns)(row, matrix, output);
}

void multiply_row_by_transposed(const float* row, const StridedMatrix& matrix, float* output) {
  HWY_DYNAMIC_DISPATCH(row_by_rows)(row, matrix, output);
}

}  // namespace graphmill::vector
#endif
