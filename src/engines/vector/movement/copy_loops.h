// The innermost loops of everything that only moves data.
#pragma once

#include <cstddef>
#include <cstdint>

namespace graphmill::vector {

// The steps are in bytes, and the source's may be zero or negative.
struct CopyAxis {
  std::int64_t size = 1;
  std::int64_t source_step = 0;
  std::int64_t target_step = 0;
};

// Three nested loops over elements of 1, 2, 4 or 8 bytes. No element is both read and written. It is quickest
// where the columns are consecutive in the target, and they or the rows are in the source.
struct CopyBlock {
  const std::byte* source;
  std::byte* target;
  std::int64_t element_bytes;
  CopyAxis planes;
  CopyAxis rows;
  CopyAxis columns;
};

void copy_block(const CopyBlock& block);

}  // namespace graphmill::vector
