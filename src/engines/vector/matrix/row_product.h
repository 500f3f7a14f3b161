// Leaf loops for one row times a matrix that is not packed, since packing would cost more than the product.
#pragma once

#include "base/element_type.h"

namespace graphmill::vector {

struct StridedMatrix {
  const float* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;
};

// `row` has an element for each row of the matrix, and `output` gets one for each column.
void multiply_row(const float* row, const StridedMatrix& matrix, float* output);

// `row` has an element for each column of the matrix, and `output` gets one for each row.
void multiply_row_by_transposed(const float* row, const StridedMatrix& matrix, float* output);

}  // namespace graphmill::vector
