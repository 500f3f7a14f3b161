#include "engines/vector/movement/transpose_loops.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/movement/transpose_loops.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

// Moves the elements from the given row and column on. Inlining makes the copy of a constant size one move.
HWY_INLINE void move_one_by_one(TransposeBlock block, int64_t first_row, int64_t first_column,
                                int64_t bytes) {
  for (int64_t column = first_column; column < block.columns; ++column) {
    const std::byte* source = block.source + column * bytes;
    std::byte* target = block.target + column * block.target_stride;
    for (int64_t row = first_row; row < block.rows; ++row) {
      std::memcpy(target + row * bytes, source + row * block.source_stride, bytes);
    }
  }
}

#if HWY_TARGET == HWY_SCALAR

void move_words(const TransposeBlock& block) {
  move_one_by_one(block, 0, 0, sizeof(float));
}

#else

// Four-byte elements of any type travel as floats, whose bits loads, shuffles and stores keep.
HWY_INLINE const float* source_row(const TransposeBlock& block, int64_t row) {
  return reinterpret_cast<const float*>(block.source + row * block.source_stride);
}

HWY_INLINE float* target_column(const TransposeBlock& block, int64_t column) {
  return reinterpret_cast<float*>(block.target + column * block.target_stride);
}

// Three planes into pixels of three channels.
HWY_INLINE void interleave_three(TransposeBlock block) {
  const Floats d;
  int64_t column = 0;
  for (; column + lanes <= block.columns; column += lanes) {
    hn::StoreInterleaved3(hn::LoadU(d, source_row(block, 0) + column),
                          hn::LoadU(d, source_row(block, 1) + column),
                          hn::LoadU(d, source_row(block, 2) + column), d, target_column(block, column));
  }
  move_one_by_one(block, 0, column, sizeof(float));
}

HWY_INLINE void separate_three(TransposeBlock block) {
  const Floats d;
  int64_t row = 0;
  for (; row + lanes <= block.rows; row += lanes) {
    Vector first;
    Vector second;
    Vector third;
    hn::LoadInterleaved3(d, source_row(block, row), first, second, third);
    hn::StoreU(first, d, target_column(block, 0) + row);
    hn::StoreU(second, d, target_column(block, 1) + row);
    hn::StoreU(third, d, target_column(block, 2) + row);
  }
  move_one_by_one(block, row, 0, sizeof(float));
}

// Tiles of four by four are enough to reach the speed of the caches.
HWY_INLINE void move_tiles(TransposeBlock block) {
  const hn::Full128<float> d;
  const int64_t tiled_rows = block.rows / 4 * 4;
  const int64_t tiled_columns = block.columns / 4 * 4;
  for (int64_t column = 0; column < tiled_columns; column += 4) {
    for (int64_t row = 0; row < tiled_rows; row += 4) {
      const auto first = hn::LoadU(d, source_row(block, row) + column);
      const auto second = hn::LoadU(d, source_row(block, row + 1) + column);
      const auto third = hn::LoadU(d, source_row(block, row + 2) + column);
      const auto fourth = hn::LoadU(d, source_row(block, row + 3) + column);
      const auto even_left = hn::InterleaveLower(d, first, third);
      const auto odd_left = hn::InterleaveLower(d, second, fourth);
      const auto even_right = hn::InterleaveUpper(d, first, third);
      const auto odd_right = hn::InterleaveUpper(d, second, fourth);
      hn::StoreU(hn::InterleaveLower(d, even_left, odd_left), d, target_column(block, column) + row);
      hn::StoreU(hn::InterleaveUpper(d, even_left, odd_left), d, target_column(block, column + 1) + row);
      hn::StoreU(hn::InterleaveLower(d, even_right, odd_right), d, target_column(block, column + 2) + row);
      hn::StoreU(hn::InterleaveUpper(d, even_right, odd_right), d, target_column(block, column + 3) + row);
    }
  }
  move_one_by_one(block, 0, tiled_columns, sizeof(float));
  block.columns = tiled_columns;
  if (tiled_rows < block.rows) move_one_by_one(block, tiled_rows, 0, sizeof(float));
}

void move_words(const TransposeBlock& block) {
  if (block.rows == 3 && block.target_stride == 3 * sizeof(float)) {
    interleave_three(block);
  } else if (block.columns == 3 && block.source_stride == 3 * sizeof(float)) {
    separate_three(block);
  } else {
    move_tiles(block);
  }
}

#endif

void move_block(const TransposeBlock& block) {
  switch (block.element_bytes) {
    case 1:
      return move_one_by_one(block, 0, 0, 1);
    case 2:
      return move_one_by_one(block, 0, 0, 2);
    case 4:
      return move_words(block);
    case 8:
      return move_one_by_one(block, 0, 0, 8);
    default:
      return move_one_by_one(block, 0, 0, block.element_bytes);
  }
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(move_block);

void transpose_block(const TransposeBlock& block) {
  HWY_DYNAMIC_DISPATCH(move_block)(block);
}

}  // namespace graphmill::vector
#endif
