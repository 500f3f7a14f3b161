// The innermost loops of pooling along one axis.
#pragma once

#include "engines/vector/pooling/pool_axis.h"

namespace graphmill::vector {

// From [outer, input size, inner] to [outer, output size, inner].
struct PoolPass {
  const void* source;
  void* target;
  int64_t outer;
  int64_t inner;
  PoolAxis axis;
  // The output positions to write. Where `inner` is 1, they must be all.
  int64_t first_position;
  int64_t end_position;
  bool count_padding;
  // What each window starts from, and what padding counts as.
  double start;
  // Where `inner` is 1: pool_scratch_bytes for the axis.
  std::byte* scratch;
};

using PoolLoop = void (*)(const PoolPass& pass);

// Null where the type has none.
PoolLoop pool_loop_for(PoolKind kind, ElementType type);

// So many bytes of rows are padded at a time, or else one row.
constexpr int64_t padded_batch_bytes = 8192;

// A divisor for each position, and the padded rows. Vectors may read past either.
inline size_t pool_scratch_bytes(const PoolAxis& axis, size_t element_bytes) {
  return align_up(axis.output_size * element_bytes) + align_up(axis.padded_size() * element_bytes) +
         padded_batch_bytes + (4 * buffer_alignment);
}

}  // namespace graphmill::vector
