// Vectors of 8-bit levels, widened to 32 bits. An int8 level is handled as the uint8 that is 128 higher.
#if defined(GRAPHMILL_INTEGER_LEVELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAPHMILL_INTEGER_LEVELS_INL_H
#undef GRAPHMILL_INTEGER_LEVELS_INL_H
#else
#define GRAPHMILL_INTEGER_LEVELS_INL_H
#endif

#include "engines/vector/integer/levels.h"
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
class Levels {
 public:
  HWY_INLINE explicit Levels(const Quantisation& quantisation)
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
  HWY_INLINE Vector rounded(Vector real) const {
    return hn::Mul(hn::Round(saturated(hn::Mul(real, inverse_scale))), scale);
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
