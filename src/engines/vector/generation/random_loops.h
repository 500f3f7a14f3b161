// The innermost loops of random numbers. Their results have the bits of the plain kernels'.
#pragma once

#include <cstdint>

namespace graphmill::vector {

struct PhiloxStream {
  std::uint64_t key;
  std::uint64_t counter_low;
  std::uint64_t counter_high;
};

// The loops here take whole vectors, so their arrays have room for a multiple of so many blocks of four
// words.
constexpr std::int64_t philox_block_group = 8;

// The blocks whose counters are the stream's plus first, first + step and so on.
void generate_blocks(const PhiloxStream& stream, std::uint64_t first, std::uint64_t step, std::int64_t count,
                     std::uint32_t* words);
// Each of these writes exactly `count` floats, from as many words.
void words_to_fractions(const std::uint32_t* words, std::int64_t count, float* fractions);
void words_to_normals(const std::uint32_t* words, std::int64_t count, float* normals);

// exp(logit - the largest finite logit), and zero for one that is not finite.
void weigh_classes(const float* logits, std::int64_t count, double* weights);

}  // namespace graphmill::vector
