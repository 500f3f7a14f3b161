// The leaf loops of products in double, uint32_t and uint64_t.
#pragma once

#include "base/element_type.h"

namespace graphmill::vector {

template <typename T>
struct WideBlock {
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  const T* left = nullptr;
  int64_t left_row_stride = 0;
  int64_t left_depth_stride = 0;
  // [depth, columns], or [columns, depth] for the functions that say "transposed".
  const T* right = nullptr;
  int64_t right_stride = 0;
  T* output = nullptr;
  int64_t output_stride = 0;
  // Whether the sums start from what the output holds.
  bool continues = false;
};

template <typename T>
struct WideTiles {
  int64_t lanes;
  int64_t panel_width;
  // These three take up to panel_width columns. The rows of a panel are panel_width apart.
  void (*multiply)(const WideBlock<T>& block);
  void (*pack)(const WideBlock<T>& block, T* panel);
  void (*pack_transposed)(const WideBlock<T>& block, T* panel);
  // For whole sums, and left rows whose values are neighbours.
  void (*multiply_by_transposed)(const WideBlock<T>& block);
};

template <typename T>
WideTiles<T> best_wide_tiles();

}  // namespace graphmill::vector
