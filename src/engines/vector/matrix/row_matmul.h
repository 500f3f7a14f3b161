// Leaf loops for a few rows times a matrix that is not packed, since packing would cost more than the
// product.
#pragma once

#include "engines/vector/matrix/destination.h"

namespace graphmill::vector {

// Packing starts to pay beyond this many rows.
constexpr int64_t max_unpacked_rows = 8;

struct StridedMatrix {
  const float* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;
};

// A sum's order depends on nothing but the depth.
void multiply_rows(const StridedMatrix& left, const StridedMatrix& right, const Destination& destination);
void multiply_rows_by_transposed(const StridedMatrix& left, const StridedMatrix& right,
                                 const Destination& destination);
// The same for many left rows and up to four right ones.
void multiply_by_few_columns(const StridedMatrix& left, const StridedMatrix& right,
                             const Destination& destination);

}  // namespace graphmill::vector
