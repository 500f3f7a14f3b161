#include "engines/vector/matrix/compact_floats.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/matrix/compact_floats.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "engines/vector/matrix/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

using Words = hn::RebindToUnsigned<Floats>;
using WordVector = hn::Vec<Words>;

constexpr std::uint32_t sign_bit = 0x80000000;
constexpr int mantissa_bits = 23;
// The bits after the sign, of the code in the upper half of a word.
constexpr std::uint32_t magnitude_bits = 0x7fff0000;

std::uint32_t encode_chunk(const float* chunk, int exponent_bits, std::uint32_t* words) {
  const Words d;
  WordVector largest = hn::Zero(d);
  for (int64_t index = 0; index < chunk_floats; index += lanes)
    largest = hn::Max(largest, hn::BitCast(d, hn::Abs(hn::LoadU(Floats(), chunk + index))));
  const auto exponent = static_cast<int>(hn::GetLane(hn::MaxOfLanes(d, largest)) >> mantissa_bits);
  const std::uint32_t base = std::max(0, exponent + 1 - (1 << exponent_bits)) << mantissa_bits;
  const auto code_of = [&](const float* source) HWY_ATTR {
    const WordVector value = hn::BitCast(d, hn::LoadU(Floats(), source));
    const WordVector rest = hn::ShiftLeftSame(hn::Sub(value, hn::Set(d, base)), 8 - exponent_bits);
    return hn::Or(hn::And(value, hn::Set(d, sign_bit)), hn::And(rest, hn::Set(d, magnitude_bits)));
  };
  for (int64_t index = 0; index < chunk_words; index += lanes, chunk += 2 * lanes)
    hn::StoreU(hn::Or(code_of(chunk), hn::ShiftRight<16>(code_of(chunk + lanes))), d, words + index);
  return base;
}

void decode_chunk(const std::uint32_t* words, int exponent_bits, std::uint32_t base, float* chunk) {
  const Words d;
  const hn::RebindToSigned<Floats> integers;
  const auto shifts = hn::Set(integers, 8 - exponent_bits);
  const WordVector mask = hn::Set(d, sign_bit | magnitude_bits >> (8 - exponent_bits));
  const auto store = [&](WordVector codes, float* target) HWY_ATTR {
    const WordVector spread = hn::BitCast(d, hn::BitCast(integers, codes) >> shifts);
    hn::StoreU(hn::BitCast(Floats(), hn::Add(hn::And(spread, mask), hn::Set(d, base))), Floats(), target);
  };
  for (int64_t line = 0; line < chunk_words; line += line_floats) {
    __builtin_prefetch(words + line + 2 * chunk_words);
    GRAPHMILL_UNROLL for (int64_t index = 0; index < line_floats; index += lanes, chunk += 2 * lanes) {
      const WordVector codes = hn::LoadU(d, words + line + index);
      store(codes, chunk);
      store(hn::ShiftLeft<16>(codes), chunk + lanes);
    }
  }
}

CompactCodec compact_codec() {
  return {encode_chunk, decode_chunk};
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(compact_codec);

CompactCodec best_compact_codec() {
  return HWY_DYNAMIC_DISPATCH(compact_codec)();
}

}  // namespace graphmill::vector
#endif
