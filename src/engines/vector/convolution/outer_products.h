// The leaf loops of the gradient of a convolution's filters, which sums products over pixels.
#pragma once

#include "base/element_type.h"

namespace graphmill::vector {

// Rows of `width` floats that lie `stride` apart.
struct StridedRows {
  const float* data;
  int64_t stride;
  int64_t width;
};

// The most rows that add_outer_products takes at a time: so many stay in the first-level cache.
constexpr int64_t max_outer_products = 64;

// sums[i * stride + j] += left[row][i] * right[row][j], over all rows.
void add_outer_products(const StridedRows& left, const StridedRows& right, int64_t rows, float* sums,
                        int64_t stride);
// sums[i] += left[row][i] * right[row][i], over all rows.
void add_row_products(const StridedRows& left, const StridedRows& right, int64_t rows, float* sums);
void copy_rows(const StridedRows& source, int64_t rows, float* target, int64_t stride);

}  // namespace graphmill::vector
