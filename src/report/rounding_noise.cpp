#include "report/rounding_noise.h"

#include "report/comparison.h"
#include "report/watch.h"

namespace graphmill {
namespace {

// The last bits become a hash of the others. So equal values stay equal, and noise does not pile up in a
// value that is only moved. A value with many zeros at its end, such as a whole number, is taken to be exact.
template <typename Bits, int NoisyBits, int ZerosOfExact>
void blur(const TensorView& numbers, int seed) {
  constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  for (Bits& bits : std::span(numbers.as<Bits>(), numbers.size())) {
    if (bits % (uint64_t{1} << ZerosOfExact) == 0) continue;
    const uint64_t kept = bits >> NoisyBits;
    uint64_t hash = (kept + (static_cast<uint64_t>(seed) * golden_ratio)) * golden_ratio;
    hash = (hash ^ (hash >> 32)) * golden_ratio;
    bits = static_cast<Bits>((kept << NoisyBits) | (hash >> (64 - NoisyBits)));
  }
}

}  // namespace

void add_rounding_noise(Graph& graph, int seed) {
  watch_values(graph, [seed](const WatchedValue& watched) -> Look {
    if (default_tolerance(watched.element) == 0 || watched.role == WatchedValue::Role::constant) return {};
    return [seed](const TensorView& value, auto) {
      const TensorView numbers = real_numbers_of(value);
      if (numbers.type == ElementType::float64) {
        blur<std::uint64_t, 4, 24>(numbers, seed);
      } else if (numbers.type == ElementType::float32) {
        blur<std::uint32_t, 4, 8>(numbers, seed);
      } else {
        blur<std::uint16_t, 1, 3>(numbers, seed);
      }
    };
  });
}

}  // namespace graphmill
