// Stores floats in 16 bits. That loses nothing of weights that were trained in bfloat16 or float16.
#pragma once

#include "base/element_type.h"

namespace graphmill::vector {

// So many floats share a base for their exponents.
constexpr int64_t chunk_floats = 1024;
constexpr int64_t chunk_words = chunk_floats / 2;

// A code is the sign, the exponent less the base, and as much of the mantissa as there is room for. The order
// of the codes in a chunk depends on the instruction set.
struct CompactCodec {
  // Returns the base. A float that has no code gets some other float's.
  std::uint32_t (*encode)(const float* chunk, int exponent_bits, std::uint32_t* words);
  // Also fetches the words that follow.
  void (*decode)(const std::uint32_t* words, int exponent_bits, std::uint32_t base, float* chunk);
};

CompactCodec best_compact_codec();

}  // namespace graphmill::vector
