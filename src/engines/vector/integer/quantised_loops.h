// The leaf loops that make, read and finish 8-bit data.
#pragma once

#include "engines/tail.h"
#include "ops/quantised/integer_matmul.h"

namespace graphmill::vector {

using Byte = std::uint8_t;

// An exclusive or with this turns a quantised value into a uint8 that keeps the order.
inline int sign_flip(ElementType type) {
  return type == ElementType::int8 ? 0x80 : 0;
}

inline int unsigned_zero(const Quantisation& quantisation) {
  return static_cast<int>(quantisation.zero) + sign_flip(quantisation.type);
}

// From tensors of one element.
inline Quantisation quantisation_of(const TensorView& scale, const TensorView& zero) {
  return {zero.type, *scale.as<float>(), zero.integer_at(0)};
}

struct Extremes {
  float lowest = 0;
  float highest = 0;
};

// Kernels hand over their sums in blocks of at most this size.
constexpr int64_t block_rows = 66;
constexpr int64_t block_columns = 64;

// Sums of products of uint8 inputs, still without the zero points, and what they need to become outputs.
struct SumBlock {
  int64_t rows;
  int64_t columns;
  // Rows are block_columns apart. Finishing overwrites them.
  int32_t* sums;
  // The next three have an entry for each column, and are readable up to block_columns.
  const int32_t* weight_sums;  // Of weights less their zero point.
  const int32_t* weight_zeros;
  const float* weight_scales;
  // Null where the weights' zero points are all 0, or have been subtracted already.
  const int32_t* row_sums;
  // Where the block starts in the output.
  int64_t first_row;
  int64_t first_column;
};

// One run's operands for the steps after the sums. Bias and residual may be null.
struct IntegerDestination {
  const IntegerMatmulAttributes& steps;
  Quantisation input;
  const float* bias;
  const void* residual;
  void* output;
  int64_t stride;
  // May be null.
  const Tail* tail;
};

struct QuantisedLoops {
  void (*quantise)(const float* source, const Quantisation& to, Byte* target, int64_t count);
  void (*dequantise)(const Byte* source, const Quantisation& from, float* target, int64_t count);
  // Both include 0, and both are NaN if any value is.
  Extremes (*extremes)(const float* source, int64_t count);
  // target = max(target, source)
  void (*raise)(const Byte* source, ElementType type, Byte* target, int64_t count);
  void (*finish)(const SumBlock& block, const IntegerDestination& destination);
};

QuantisedLoops best_quantised_loops();

}  // namespace graphmill::vector
