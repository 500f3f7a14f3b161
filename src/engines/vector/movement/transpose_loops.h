// The innermost loops of the transpose kernel.
#pragma once

#include <cstddef>
#include <cstdint>

namespace graphmill::vector {

// A matrix small enough for the cache. Its rows are consecutive elements in the source, and its columns are
// consecutive in the target. Strides are in bytes.
struct TransposeBlock {
  const std::byte* source;
  std::byte* target;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t source_stride;
  std::int64_t target_stride;
  std::int64_t element_bytes;
};

void transpose_block(const TransposeBlock& block);

}  // namespace graphmill::vector
