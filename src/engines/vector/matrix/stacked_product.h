// The shapes of one run of a MatMul, whatever its element type.
#pragma once

#include "base/tensor.h"
#include "ops/linalg/matmul.h"

namespace graphmill::vector {

// A stack of matrices, as one side of a product reads it. A side of rank 1 is a single row or column.
struct MatrixStack {
  MatrixStack(const TensorView& tensor, bool depth_is_last);

  // The matrix that broadcasts to matrix `index` of the result.
  template <typename T>
  const T* matrix(int64_t index) const {
    return static_cast<const T*>(data) + (result_shape.empty() ? index * step : broadcast_start(index));
  }
  int64_t broadcast_start(int64_t index) const;
  int64_t depth_stride() const { return depth_last ? 1 : length; }
  int64_t length_stride() const { return depth_last ? depth : 1; }

  const void* data;
  std::span<const int64_t> batch_shape;
  int64_t depth;
  int64_t length;  // The rows of a left side, or the columns of a right side.
  bool depth_last;
  // The result's leading axes, if only some of them broadcast. Otherwise matrices are `step` elements apart.
  std::span<const int64_t> result_shape;
  int64_t step = 0;
};

// Left matrices that share the right one are taken as one tall matrix.
struct StackedProduct {
  StackedProduct(const KernelContext& context, MatMulAttributes layout);

  // A single column of results lies in memory as a single row does, so the sides can change places.
  void turn_column_into_row() { std::swap(left, right); }

  MatrixStack left;
  MatrixStack right;
  int64_t batches = 1;
};

}  // namespace graphmill::vector
