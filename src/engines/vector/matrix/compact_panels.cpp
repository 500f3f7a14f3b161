#include "engines/vector/matrix/compact_panels.h"

#include <bit>
#include <cstring>

#include "base/run_budget.h"

namespace graphmill::vector {
namespace {

// Returns the base. Whatever does not come back bit for bit is an exception.
std::uint32_t encode_exactly(const CompactCodec& codec, const float* chunk, int exponent_bits,
                             std::uint32_t* codes, std::vector<CompactPanels::Exception>& exceptions) {
  const std::uint32_t base = codec.encode(chunk, exponent_bits, codes);
  alignas(buffer_alignment) float restored[chunk_floats];
  codec.decode(codes, exponent_bits, base, restored);
  // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the bits are what counts.
  if (std::memcmp(chunk, restored, sizeof restored) == 0) return base;
  for (std::uint32_t index = 0; index < chunk_floats; ++index) {
    if (std::bit_cast<std::uint32_t>(chunk[index]) != std::bit_cast<std::uint32_t>(restored[index]))
      exceptions.push_back({index, chunk[index]});
  }
  return base;
}

bool holds_sample(const Tensor& weights, int exponent_bits) {
  constexpr int64_t samples = 16;
  constexpr size_t max_exceptions = 8 * samples;
  const CompactCodec codec = best_compact_codec();
  std::vector<CompactPanels::Exception> exceptions;
  for (int64_t sample = 0; sample < samples && exceptions.size() <= max_exceptions; ++sample) {
    std::uint32_t codes[chunk_words];
    encode_exactly(codec, weights.as<float>() + (weights.size() - chunk_floats) * sample / (samples - 1),
                   exponent_bits, codes, exceptions);
  }
  return exceptions.size() <= max_exceptions;
}

}  // namespace

std::optional<int> choose_exponent_bits(const Tensor& weights, Packer& packer) {
  if (weights.size() < chunk_floats || weights.size() >= int64_t{1} << 32) return std::nullopt;
  const std::shared_ptr<void> storage = packer.pack(sizeof(int), [&](void* memory) {
    int& chosen = *static_cast<int*>(memory) = 0;
    for (const int bits : {8, 5}) {
      if (chosen == 0 && holds_sample(weights, bits)) chosen = bits;
    }
  });
  const int chosen = *static_cast<const int*>(storage.get());
  return chosen != 0 ? std::optional(chosen) : std::nullopt;
}

CompactPanels::CompactPanels(int exponent_bits, int64_t panels, int64_t chunks_per_panel, Packer& packer,
                             absl::FunctionRef<void(int64_t panel, float* memory)> pack)
    : exponent_bits_(exponent_bits), chunks_per_panel_(chunks_per_panel) {
  const int64_t count = panels * chunks_per_panel;
  const int64_t words = count * chunk_words;
  std::vector<Exception> exceptions;
  code_storage_ = packer.pack(words * sizeof(std::uint32_t) + (count + 1) * sizeof(Chunk), [&](void* memory) {
    auto* codes = static_cast<std::uint32_t*>(memory);
    auto* header = reinterpret_cast<Chunk*>(codes + words);
    const Tensor plain = Tensor::uninitialised(ElementType::float32, {chunks_per_panel, chunk_floats});
    for (int64_t panel = 0; panel < panels; ++panel) {
      check_run_time();
      pack(panel, plain.as<float>());
      for (int64_t chunk = 0; chunk < chunks_per_panel; ++chunk, ++header) {
        header->first_exception = exceptions.size();
        header->base = encode_exactly(codec_, plain.as<float>() + chunk * chunk_floats, exponent_bits, codes,
                                      exceptions);
        codes += chunk_words;
      }
    }
    *header = {.base = 0, .first_exception = static_cast<std::uint32_t>(exceptions.size())};
  });
  codes_ = static_cast<const std::uint32_t*>(code_storage_.get());
  chunks_ = reinterpret_cast<const Chunk*>(codes_ + words);
  if (chunks_[count].first_exception == 0) return;
  exception_storage_ = packer.pack(chunks_[count].first_exception * sizeof(Exception), [&](void* memory) {
    std::ranges::copy(exceptions, static_cast<Exception*>(memory));
  });
  exceptions_ = static_cast<const Exception*>(exception_storage_.get());
}

}  // namespace graphmill::vector
