// What the loops of reductions, scans and rankings work on: some of a tensor's lines along one axis.
#pragma once

#include "engines/vector/loop_nest.h"

namespace graphmill::vector {

// `count` lines, each of `length` elements that lie `stride` apart. With a stride of 1 they are rows that
// follow each other. Otherwise they are neighbouring columns.
struct LineGroup {
  const void* source;
  void* target;
  int64_t count;
  int64_t length;
  int64_t stride;
};

// Rows shorter than a few vectors are slow to fold one by one. This transposes them, some at a time, and
// calls `body` for the columns. They have from 1 to 64 elements, and one result each.
void take_as_columns(const LineGroup& rows, int64_t element_bytes, int64_t result_bytes,
                     absl::FunctionRef<void(const LineGroup& columns)> body);

// Covers the lines along the split's middle with calls of body(outer index, first column, lines).
// `element_cost` is as for_each_range's item cost.
template <typename Body>
void for_each_line_group(Workers& workers, const AxisSplit& split, int64_t element_cost, const Body& body) {
  if (split.inner == 1) {
    // Starting and finishing a row takes about as long as this many elements.
    constexpr int64_t row_overhead = 32;
    return for_each_range(workers, split.outer, (split.middle * element_cost) + row_overhead,
                          [&](int64_t begin, int64_t end) { body(begin, 0, end - begin); });
  }
  for_each_column_range(workers, split, element_cost, body);
}

}  // namespace graphmill::vector
