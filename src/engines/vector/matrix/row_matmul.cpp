#include "engines/vector/matrix/row_matmul.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/matrix/row_matmul.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engines/vector/loops-inl.h"
#include "engines/vector/matrix/lane_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

// So many sums at once that none waits for its own last addition.
constexpr int sums_at_once = 4;

// Their sums take half of the registers.
constexpr int max_rows = vector_registers / 2 / sums_at_once;

template <int Rows, int Vectors>
void sum_columns(const StridedMatrix& left, const StridedMatrix& right, const Destination& destination) {
  if constexpr (Rows > 1) {
    if (left.rows < Rows) return sum_columns<Rows - 1, Vectors>(left, right, destination);
  }
  const Floats d;
  const int64_t last_lanes = Vectors > 1 ? lanes : right.columns;
  Tile<Rows, Vectors> sums;
  start_tile<Rows, Vectors>(destination.bias, last_lanes, sums);
  for (int64_t index = 0; index < right.rows; ++index) {
    Vector values[Vectors];
    GRAPHMILL_UNROLL for (int vector = 0; vector < Vectors; ++vector) {
      values[vector] = load_up_to(d, right.data + index * right.stride + vector * lanes, last_lanes);
      keep_in_register(values[vector]);
    }
    GRAPHMILL_UNROLL for (int row = 0; row < Rows; ++row) {
      const Vector factor = hn::Set(d, left.data[row * left.stride + index]);
      GRAPHMILL_UNROLL for (int vector = 0; vector < Vectors; ++vector) {
        sums[row][vector] = hn::MulAdd(factor, values[vector], sums[row][vector]);
      }
    }
  }
  finish_tile<Rows, Vectors>(sums, last_lanes, destination);
}

void rows_by_columns(const StridedMatrix& left, const StridedMatrix& right, const Destination& destination) {
  for (int64_t first = 0; first < right.columns;) {
    const StridedMatrix rest{right.data + first, right.rows, right.columns - first, right.stride};
    const bool is_wide = rest.columns >= sums_at_once * lanes;
    for (int64_t top = 0; top < left.rows; top += max_rows) {
      const StridedMatrix rows{left.data + top * left.stride, left.rows - top, left.columns, left.stride};
      (is_wide ? sum_columns<max_rows, sums_at_once> : sum_columns<max_rows, 1>)(rows, rest,
                                                                                 destination.at(top, first));
    }
    first += is_wide ? sums_at_once * lanes : lanes;
  }
  activate_stored(destination, left.rows, right.columns);
}

// Adds the products of `row` with rows of the matrix, each still spread over the lanes of a vector. The last
// row stands in for those beyond it.
HWY_INLINE void multiply_by_lanes(const float* row, const StridedMatrix& matrix, int64_t first,
                                  Vector* sums) {
  const Floats d;
  const float* others[sums_at_once];
  GRAPHMILL_UNROLL for (int index = 0; index < sums_at_once; ++index) {
    others[index] = matrix.data + std::min(first + index, matrix.rows - 1) * matrix.stride;
  }
  for_each_vector(matrix.columns, [&](int64_t column, int64_t width) GRAPHMILL_LOOP_BODY {
    const Vector factors = load_up_to(d, row + column, width);
    GRAPHMILL_UNROLL for (int index = 0; index < sums_at_once; ++index) {
      sums[index] = hn::MulAdd(factors, load_up_to(d, others[index] + column, width), sums[index]);
    }
  });
}

constexpr int dot_block = std::max<int>(lanes, sums_at_once);

// The dot products of `row` with a block of the matrix's rows, in the first dot_block / lanes vectors.
HWY_INLINE void dot_with_block(const float* row, const StridedMatrix& matrix, int64_t first,
                               Vector (&sums)[dot_block]) {
  GRAPHMILL_UNROLL for (int index = 0; index < dot_block; index += sums_at_once) {
    GRAPHMILL_UNROLL for (int member = 0; member < sums_at_once; ++member) {
      sums[index + member] = hn::Zero(Floats());
    }
    if (first + index < matrix.rows) multiply_by_lanes(row, matrix, first + index, sums + index);
  }
  add_lanes(sums);
}

void rows_by_rows(const StridedMatrix& left, const StridedMatrix& right, const Destination& destination) {
  for (int64_t first = 0; first < right.rows; first += dot_block) {
    for (int64_t row = 0; row < left.rows; ++row) {
      Vector sums[dot_block];
      dot_with_block(left.data + row * left.stride, right, first, sums);
      GRAPHMILL_UNROLL for (int vector = 0; vector < dot_block / lanes; ++vector) {
        const int64_t column = first + vector * lanes;
        if (column >= right.rows) break;
        const Destination target = destination.at(row, column);
        Tile<1, 1> total;
        start_tile<1, 1>(target.bias, right.rows - column, total);
        total[0][0] = hn::Add(total[0][0], sums[vector]);
        finish_tile<1, 1>(total, right.rows - column, target);
      }
    }
  }
  activate_stored(destination, left.rows, right.rows);
}

void rows_by_few_columns(const StridedMatrix& left, const StridedMatrix& right,
                         const Destination& destination) {
  const Floats d;
  const int64_t columns = right.rows;
  for (int64_t top = 0; top < left.rows; top += dot_block) {
    float results[4 * dot_block];
    for (int64_t column = 0; column < columns; ++column) {
      Vector sums[dot_block];
      dot_with_block(right.data + column * right.stride, left, top, sums);
      const Vector bias = hn::Set(d, destination.bias != nullptr ? destination.bias[column] : 0);
      float totals[dot_block];
      GRAPHMILL_UNROLL for (int vector = 0; vector < dot_block / lanes; ++vector) {
        hn::StoreU(hn::Add(bias, sums[vector]), d, (columns == 1 ? results : totals) + vector * lanes);
      }
      for (int row = 0; columns > 1 && row < dot_block; ++row) results[row * columns + column] = totals[row];
    }
    // They have their bias, so rows without gaps can be finished as one.
    const int64_t rows = std::min<int64_t>(dot_block, left.rows - top);
    const int64_t run = destination.stride == columns ? rows : 1;
    for (int64_t row = 0; row < rows; row += run) {
      Destination target = destination.at(top + row, 0);
      target.bias = nullptr;
      for_each_vector(run * columns, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
        Tile<1, 1> total = {{load_up_to(d, results + row * columns + index, width)}};
        finish_tile<1, 1>(total, width, target.at(0, index));
      });
    }
  }
  activate_stored(destination, left.rows, columns);
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(rows_by_columns);
HWY_EXPORT(rows_by_rows);
HWY_EXPORT(rows_by_few_columns);

void multiply_rows(const StridedMatrix& left, const StridedMatrix& right, const Destination& destination) {
  HWY_DYNAMIC_DISPATCH(rows_by_columns)(left, right, destination);
}

void multiply_rows_by_transposed(const StridedMatrix& left, const StridedMatrix& right,
                                 const Destination& destination) {
  HWY_DYNAMIC_DISPATCH(rows_by_rows)(left, right, destination);
}

void multiply_by_few_columns(const StridedMatrix& left, const StridedMatrix& right,
                             const Destination& destination) {
  HWY_DYNAMIC_DISPATCH(rows_by_few_columns)(left, right, destination);
}

}  // namespace graphmill::vector
#endif
