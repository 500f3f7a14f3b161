// Whole panels of constant weights in 16 bits, with a list of the few that have no code.
#pragma once

#include "engines/vector/matrix/compact_floats.h"
#include "engines/vector/matrix/packing.h"

namespace graphmill::vector {

// Those of bfloat16 or float16, if nearly all of a sample of the weights have a code with so many.
std::optional<int> choose_exponent_bits(const Tensor& weights, Packer& packer);

class CompactPanels {
 public:
  // A panel is a whole number of chunks. pack(panel, memory) packs one in the ordinary way.
  CompactPanels(int exponent_bits, int64_t panels, int64_t chunks_per_panel, Packer& packer,
                absl::FunctionRef<void(int64_t panel, float* memory)> pack);

  // Restores one chunk of a panel, bit for bit.
  void expand(int64_t panel, int64_t chunk, float* target) const {
    const Chunk* header = chunks_ + panel * chunks_per_panel_ + chunk;
    codec_.decode(codes_of(panel, chunk), exponent_bits_, header->base, target);
    for (std::uint32_t index = header[0].first_exception; index < header[1].first_exception; ++index)
      target[exceptions_[index].index] = exceptions_[index].value;
  }

  // Where a chunk lies. The panels follow each other.
  const std::uint32_t* codes_of(int64_t panel, int64_t chunk) const {
    return codes_ + (panel * chunks_per_panel_ + chunk) * chunk_words;
  }

  struct Exception {
    std::uint32_t index;
    float value;
  };

 private:
  struct Chunk {
    std::uint32_t base;
    std::uint32_t first_exception;
  };

  CompactCodec codec_ = best_compact_codec();
  int exponent_bits_;
  int64_t chunks_per_panel_;
  const std::uint32_t* codes_ = nullptr;
  // One more than there are, for the end of the exceptions.
  const Chunk* chunks_ = nullptr;
  const Exception* exceptions_ = nullptr;
  std::shared_ptr<void> code_storage_;
  std::shared_ptr<void> exception_storage_;
};

}  // namespace graphmill::vector
