// The innermost loops of the normalisation layers. Except in LocalResponseNorm, the target may be the source.
#pragma once

#include "ops/nn/normalisation.h"

namespace graphmill::vector {

// Consecutive rows of a tensor, and where their results go.
template <typename T>
struct RowBlock {
  const T* source;
  T* target;
  int64_t rows;
  int64_t columns;
};

// A number for each element of a RowBlock.
template <typename T>
struct Coefficients {
  const T* data;
  int64_t row_stride = 0;
  // Along a row.
  bool repeats = false;

  Coefficients from_row(int64_t row) const { return {data + (row * row_stride), row_stride, repeats}; }
  T at(int64_t row, int64_t column) const { return data[(row * row_stride) + (repeats ? 0 : column)]; }
};

// (x - mean - rest_of_mean) * factor * scale + bias. The mean has two parts, since one float is too coarse
// where it is large beside the spread.
template <typename T>
struct Rescaling {
  Coefficients<T> mean;
  // Both are laid out as the mean is.
  const T* rest_of_mean;
  const T* factor;
  Coefficients<T> scale;
  Coefficients<T> bias;
};

constexpr int64_t longest_padded_response = 4096;

template <typename T>
struct NormalisationLoops {
  using NormaliseRows = void (*)(const RowBlock<T>& block, const Coefficients<T>& scale,
                                 const Coefficients<T>& bias, float epsilon);

  NormaliseRows layer_norm;
  NormaliseRows rms_norm;
  // For each column, the sums of x - pivot and of its square. Without pivots they are 0.
  void (*sum_columns)(const RowBlock<T>& block, const T* pivots, double* sums, double* squares);
  void (*rescale)(const RowBlock<T>& block, const Rescaling<T>& rescaling);
  // LocalResponseNorm where the rows are channels, for `count` columns of them all.
  void (*respond_down_columns)(const RowBlock<T>& block, int64_t count,
                               const LocalResponseNormAttributes& attributes);
  // The same where the columns are. With a window added, they are at most longest_padded_response.
  void (*respond_along_rows)(const RowBlock<T>& block, const LocalResponseNormAttributes& attributes);
};

// For float and double.
template <typename T>
NormalisationLoops<T> best_normalisation_loops();

}  // namespace graphmill::vector
