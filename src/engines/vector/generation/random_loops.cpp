#include "engines/vector/generation/random_loops.h"

#include <cstring>

#include "ops/state/random.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/generation/random_loops.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

using WideWords = hn::ScalableTag<uint64_t>;
using WordVector = hn::Vec<WideWords>;
using DoubleTag = hn::ScalableTag<double>;
using DoubleVector = hn::Vec<DoubleTag>;
constexpr int64_t wide_lanes = hn::MaxLanes(WideWords());

// Of the lanes' low halves.
HWY_INLINE WordVector wide_product(WordVector word, uint32_t factor) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(WideWords(), uint64_t{static_cast<uint32_t>(hn::GetLane(word))} * factor);
#else
  const hn::Repartition<uint32_t, WideWords> words;
  return hn::MulEven(hn::BitCast(words, word), hn::Set(words, factor));
#endif
}

// Philox 4x32-10 (Salmon and others, 2011). A lane has one block, with each word in the low half of a
// vector's lane. The high halves hold anything.
void generate_each_block(const PhiloxStream& stream, uint64_t first, uint64_t step, int64_t count,
                         uint32_t* words) {
  const WideWords d;
  uint64_t distances[wide_lanes];
  for (int64_t lane = 0; lane < wide_lanes; ++lane) distances[lane] = first + (lane * step);
  const WordVector start = hn::Set(d, stream.counter_low);
  const WordVector start_high = hn::Set(d, stream.counter_high);
  const uint64_t key = stream.key;
  WordVector low = hn::Add(start, hn::LoadU(d, distances));
  for (int64_t block = 0; block < count; block += wide_lanes) {
    const WordVector high = hn::Sub(start_high, hn::VecFromMask(d, hn::Lt(low, start)));
    WordVector state[] = {low, hn::ShiftRight<32>(low), high, hn::ShiftRight<32>(high)};
    HWY_UNROLL(10)
    for (uint64_t round = 0; round < 10; ++round) {
      const WordVector left = wide_product(state[0], 0xD2511F53);
      const WordVector right = wide_product(state[2], 0xCD9E8D57);
      state[0] =
          hn::Xor(hn::ShiftRight<32>(right), hn::Xor(state[1], hn::Set(d, key + (round * 0x9E3779B9))));
      state[2] = hn::Xor(hn::ShiftRight<32>(left),
                         hn::Xor(state[3], hn::Set(d, (key >> 32) + (round * 0xBB67AE85))));
      state[1] = right;
      state[3] = left;
    }
    const WordVector half = hn::Set(d, 0xffffffff);
    uint64_t pairs[2 * wide_lanes];
    hn::StoreInterleaved2(hn::OrAnd(hn::ShiftLeft<32>(state[1]), state[0], half),
                          hn::OrAnd(hn::ShiftLeft<32>(state[3]), state[2], half), d, pairs);
    std::memcpy(words + (4 * block), pairs, sizeof(pairs));
    low = hn::Add(low, hn::Set(d, wide_lanes * step));
  }
}

constexpr uint32_t fraction_mask = (1 << 23) - 1;

void convert_each_fraction(const uint32_t* words, int64_t count, float* fractions) {
  const Floats d;
  const hn::RebindToUnsigned<Floats> unsigned_words;
  const Vector one = hn::Set(d, 1);
  for_each_vector(count, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    const auto bits =
        hn::And(hn::LoadU(unsigned_words, words + index), hn::Set(unsigned_words, fraction_mask));
    store_up_to(hn::Sub(hn::Or(hn::BitCast(d, bits), one), one), d, fractions + index, width);
  });
}

HWY_INLINE DoubleVector wide_fraction(WordVector word) {
  const DoubleTag d;
  const WordVector bits = hn::ShiftLeft<52 - 23>(hn::And(word, hn::Set(WideWords(), fraction_mask)));
  return hn::Sub(hn::Or(hn::BitCast(d, bits), hn::Set(d, 1)), hn::Set(d, 1));
}

// sin(2 pi turns) for up to a quarter turn either way, to 1e-15. These are Taylor's coefficients.
HWY_INLINE DoubleVector sine_of_turns(DoubleVector turns) {
  const DoubleTag d;
  const DoubleVector angle = hn::Mul(turns, hn::Set(d, 2 * std::numbers::pi));
  return hn::Mul(angle, polynomial(d, hn::Mul(angle, angle), 1.0, -1.0 / 6, 1.0 / 120, -1.0 / 5040,
                                   1.0 / 362880, -1.0 / 39916800, 1.0 / 6227020800, -1.0 / 1307674368000,
                                   1.0 / 355687428096000, -1.0 / 121645100408832000.0));
}

// The plain kernel rounds a float64 result of the C library. This one lies within a margin of it, so the two
// round alike unless the ends of that margin do not. Those few pairs go to the C library.
void convert_each_normal(const uint32_t* words, int64_t count, float* normals) {
  const DoubleTag d;
  const hn::Rebind<float, DoubleTag> narrow;
  for (int64_t index = 0; index < count; index += 2 * wide_lanes) {
    uint64_t pairs[wide_lanes];
    std::memcpy(pairs, words + index, sizeof(pairs));
    const WordVector pair = hn::LoadU(WideWords(), pairs);
    const DoubleVector fraction = hn::Max(wide_fraction(pair), hn::Set(d, least_radius_fraction));
    const DoubleVector radius = hn::Sqrt(hn::Mul(log(d, fraction), hn::Set(d, -2)));
    // Half a turn less changes both signs. The reflections are exact.
    const DoubleVector turns = hn::Sub(hn::Set(d, 0.5), wide_fraction(hn::ShiftRight<32>(pair)));
    const DoubleVector distance = hn::Abs(turns);
    const DoubleVector folded = hn::Min(distance, hn::Sub(hn::Set(d, 0.5), distance));
    const DoubleVector sine = sine_of_turns(hn::CopySign(folded, turns));
    const DoubleVector cosine = sine_of_turns(hn::Sub(distance, hn::Set(d, 0.25)));
    const auto rounded = [&](DoubleVector factor, double margin) GRAPHMILL_LOOP_BODY {
      return hn::DemoteTo(narrow, hn::Mul(radius, hn::Add(factor, hn::Set(d, margin))));
    };
    constexpr double margin = 0x1p-45;
    const auto first = rounded(sine, margin);
    const auto second = rounded(cosine, margin);
    float results[2 * wide_lanes];
    hn::StoreInterleaved2(first, second, narrow, results);
    if (!hn::AllTrue(narrow, hn::And(hn::Eq(first, rounded(sine, -margin)),
                                     hn::Eq(second, rounded(cosine, -margin))))) {
      for (int64_t at = 0; at < 2 * wide_lanes; at += 2) {
        const std::array exact = normals_of_words(words[index + at], words[index + at + 1]);
        results[at] = static_cast<float>(exact[0]);
        results[at + 1] = static_cast<float>(exact[1]);
      }
    }
    if (index + std::ssize(results) <= count) {
      std::memcpy(normals + index, results, sizeof(results));
    } else {
      std::copy_n(results, count - index, normals + index);
    }
  }
}

void weigh_each_class(const float* logits, int64_t count, double* weights) {
  const Floats floats;
  Vector highest = hn::Set(floats, std::numeric_limits<float>::lowest());
  for_each_vector(count, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    const Vector logit = load_up_to(floats, logits + index, width);
    highest = hn::IfThenElse(hn::And(hn::FirstN(floats, width), hn::IsFinite(logit)), hn::Max(highest, logit),
                             highest);
  });
  const float largest = hn::GetLane(hn::MaxOfLanes(floats, highest));
  const DoubleTag d;
  for (int64_t index = 0; index < count; index += wide_lanes) {
    const DoubleVector logit =
        hn::PromoteTo(d, load_up_to(hn::Rebind<float, DoubleTag>(), logits + index, count - index));
    const DoubleVector weight = exp(d, hn::Sub(logit, hn::Set(d, largest)));
    store_up_to(hn::IfThenElseZero(hn::IsFinite(logit), weight), d, weights + index, count - index);
  }
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(generate_each_block);
HWY_EXPORT(convert_each_fraction);
HWY_EXPORT(convert_each_normal);
HWY_EXPORT(weigh_each_class);

void generate_blocks(const PhiloxStream& stream, uint64_t first, uint64_t step, int64_t count,
                     uint32_t* words) {
  HWY_DYNAMIC_DISPATCH(generate_each_block)(stream, first, step, count, words);
}

void words_to_fractions(const uint32_t* words, int64_t count, float* fractions) {
  HWY_DYNAMIC_DISPATCH(convert_each_fraction)(words, count, fractions);
}

void words_to_normals(const uint32_t* words, int64_t count, float* normals) {
  HWY_DYNAMIC_DISPATCH(convert_each_normal)(words, count, normals);
}

void weigh_classes(const float* logits, int64_t count, double* weights) {
  HWY_DYNAMIC_DISPATCH(weigh_each_class)(logits, count, weights);
}

}  // namespace graphmill::vector
#endif
