// The leaf loops before and after the sums of an integer product whose right side is not constant.
#pragma once

#include "engines/vector/integer/quantised_loops.h"

namespace graphmill::vector {

// Up to a panel's width of columns. An exclusive or with `flip` makes each an int8.
struct ByteColumns {
  const Byte* data;
  int64_t depth;
  int64_t columns;
  int64_t stride;
  int flip;
};

// Sums that still include both zero points. All but `row_sums` are readable up to block_columns.
struct UncentredSums {
  int64_t rows;
  int64_t columns;
  // Rows are block_columns apart.
  const int32_t* sums;
  // Those of a left row that is the zero point throughout.
  const int32_t* zero_sums;
  const int32_t* right_zeros;
  // Of each left row, less its zero point.
  const int32_t* row_sums;
};

struct FedLoops {
  // Into a panel as IntegerSums::multiply reads it.
  void (*pack)(const ByteColumns& source, int64_t values_per_word, int32_t* panel);
  void (*centre)(const UncentredSums& block, int32_t* output, int64_t stride);
};

FedLoops best_fed_loops();

}  // namespace graphmill::vector
