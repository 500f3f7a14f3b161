// Vectors of quantised values, widened to 32 bits. An int8 value is handled as the uint8 that is 128 higher.
#if defined(GRAPHMILL_INTEGER_QUANTISED_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAPHMILL_INTEGER_QUANTISED_INL_H
#undef GRAPHMILL_INTEGER_QUANTISED_INL_H
#else
#define GRAPHMILL_INTEGER_QUANTISED_INL_H
#endif

#include "engines/vector/integer/quantised_loops.h"
#include "engines/vector/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {

using Integers = hn::RebindToSigned<Floats>;
using IntegerVector = hn::Vec<Integers>;
using Bytes = hn::Rebind<Byte, Floats>;

HWY_INLINE IntegerVector load_bytes(const Byte* source, int64_t count) {
  if (count >= lanes) return hn::PromoteTo(Integers(), hn::LoadU(Bytes(), source));
  Byte buffer[lanes] = {};
  for (int64_t lane = 0; lane < count; ++lane) buffer[lane] = source[lane];
  return hn::PromoteTo(Integers(), hn::LoadU(Bytes(), buffer));
}

// For lanes from 0 to 255.
HWY_INLINE void store_bytes(IntegerVector values, Byte* target, int64_t count) {
#if HWY_TARGET == HWY_AVX3
  const hn::Vec<Bytes> bytes{_mm512_maskz_cvtepi32_epi8(0xffff, values.raw)};
#else
  const auto bytes = hn::U8FromU32(hn::BitCast(hn::RebindToUnsigned<Floats>(), values));
#endif
  if (count >= lanes) return hn::StoreU(bytes, Bytes(), target);
  Byte buffer[lanes];
  hn::StoreU(bytes, Bytes(), buffer);
  for (int64_t lane = 0; lane < count; ++lane) target[lane] = buffer[lane];
}

// A Quantisation of 8 bits, spread over vectors.
class Quantiser {
 public:
  HWY_INLINE explicit Quantiser(const Quantisation& quantisation)
      : scale(hn::Set(Floats(), quantisation.scale)),
        inverse_scale(hn::Set(Floats(), 1 / quantisation.scale)),
        flip_(hn::Set(Integers(), sign_flip(quantisation.type))),
        zero_(hn::Set(Integers(), unsigned_zero(quantisation))),
        lowest_(hn::Set(Floats(), -unsigned_zero(quantisation))),
        highest_(hn::Set(Floats(), 255 - unsigned_zero(quantisation))) {}

  HWY_INLINE Vector load_real(const Byte* source, int64_t count) const {
    return hn::Mul(hn::ConvertTo(Floats(), hn::Sub(hn::Xor(load_bytes(source, count), flip_), zero_)), scale);
  }
  // `steps` are real values divided by the scale.
  HWY_INLINE void store_steps(Vector steps, Byte* target, int64_t count) const {
    store_bytes(hn::Xor(hn::Add(nearest(saturated(steps)), zero_), flip_), target, count);
  }
  // The same for the four whole vectors steps(0), steps(lanes) and so on.
  template <typename Steps>
  HWY_INLINE void store_four(const Steps& steps, Byte* target) const {
#if HWY_TARGET == HWY_AVX3
    // Packing saturates, and NaN converts to the lowest integer. It works within 128 bits, hence the shuffle.
    const auto integers = [&](int64_t vector) GRAPHMILL_LOOP_BODY {
      return _mm512_maskz_cvtps_epi32(0xffff, at_most(steps(vector * lanes), highest_).raw);
    };
    const __m512i zero = _mm512_packs_epi32(zero_.raw, zero_.raw);
    const __m512i low = _mm512_add_epi16(_mm512_packs_epi32(integers(0), integers(1)), zero);
    const __m512i high = _mm512_add_epi16(_mm512_packs_epi32(integers(2), integers(3)), zero);
    const __m512i order = _mm512_set_epi32(15, 11, 7, 3, 14, 10, 6, 2, 13, 9, 5, 1, 12, 8, 4, 0);
    const __m512i bytes = _mm512_maskz_permutexvar_epi32(0xffff, order, _mm512_packus_epi16(low, high));
    _mm512_storeu_si512(target,
                        _mm512_xor_si512(bytes, _mm512_set1_epi8(static_cast<char>(hn::GetLane(flip_)))));
#else
    for (int64_t offset = 0; offset < 4 * lanes; offset += lanes)
      store_steps(steps(offset), target + offset, lanes);
#endif
  }
  HWY_INLINE Vector rounded(Vector real) const {
    // An integer has no -0, and adding +0 removes it.
    return hn::Mul(hn::Add(hn::Round(saturated(hn::Mul(real, inverse_scale))), hn::Zero(Floats())), scale);
  }

  Vector scale;
  Vector inverse_scale;

 private:
  // NaN gives the lowest. x86 takes the second operand where either is NaN.
  HWY_INLINE Vector saturated(Vector steps) const {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    return hn::Min(hn::Max(steps, lowest_), highest_);
#else
    return hn::Min(hn::IfThenElse(hn::Gt(steps, lowest_), steps, lowest_), highest_);
#endif
  }

  // Adding 1.5 * 2^23 rounds halves to even, and leaves the integer in the low bits.
  static HWY_INLINE IntegerVector nearest(Vector steps) {
    const Vector shifter = hn::Set(Floats(), 0x1.8p23F);
    return hn::Sub(hn::BitCast(Integers(), hn::Add(steps, shifter)), hn::BitCast(Integers(), shifter));
  }

  IntegerVector flip_;
  IntegerVector zero_;
  Vector lowest_;
  Vector highest_;
};

}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
