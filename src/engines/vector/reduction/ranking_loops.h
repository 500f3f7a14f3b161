// The innermost loops of ArgReduce and TopK. The functions that find them give null where a type has none.
#pragma once

#include <algorithm>

#include "engines/vector/reduction/lines.h"

namespace graphmill::vector {

// Positions travel in lanes of 32 bits.
constexpr int64_t longest_ranked_line = int64_t{1} << 30;

// Writes the int64 position of each line's extreme.
using ArgReduceLoop = void (*)(const LineGroup& lines, bool last_wins);
ArgReduceLoop arg_reduce_loop_for(bool largest, ElementType type);

// The results lie as far apart as the line's elements.
struct TopKLine {
  const void* source;
  int64_t length;
  int64_t stride;
  int64_t k;
  bool largest;
  void* values;
  int64_t* indices;
  std::byte* scratch;
};
using TopKLoop = void (*)(const TopKLine& line);
TopKLoop top_k_loop_for(ElementType type);

// Keys and positions, each twice, with a spare vector.
inline size_t top_k_scratch_bytes(int64_t length, size_t element_bytes) {
  return 4 * (align_up(length * std::max(element_bytes, sizeof(int32_t))) + buffer_alignment);
}

}  // namespace graphmill::vector
