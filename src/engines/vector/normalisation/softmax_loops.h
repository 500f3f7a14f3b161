// The innermost loops of softmax and its logarithm. The target may be the source.
#pragma once

#include <cstdint>

namespace graphmill::vector {

template <typename T>
struct SoftmaxLoops {
  // Along each of `rows` consecutive rows.
  void (*along_rows)(const T* source, T* target, std::int64_t rows, std::int64_t columns);
  // Down each of `columns` neighbouring columns, whose rows lie `stride` elements apart.
  void (*down_columns)(const T* source, T* target, std::int64_t rows, std::int64_t columns,
                       std::int64_t stride);
};

// For float and double.
template <typename T>
SoftmaxLoops<T> best_softmax_loops(bool logarithm);

}  // namespace graphmill::vector
