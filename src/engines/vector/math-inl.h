// Float math on vectors, compiled once for each instruction set. Highway's own functions are wrong at the
// edges (its Exp(NaN) is 0), so these take their place. All of them keep NaN. The polynomials are minimax
// fits.
#if defined(GRAPHMILL_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAPHMILL_VECTOR_MATH_INL_H
#undef GRAPHMILL_VECTOR_MATH_INL_H
#else
#define GRAPHMILL_VECTOR_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <limits>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
// One in the baseline. No instruction set in use has vectors whose size is unknown when compiling.
constexpr int64_t lanes = hn::MaxLanes(Floats());
constexpr float infinity = std::numeric_limits<float>::infinity();

// Reads `count` floats, from 0 to `lanes`, and nothing beyond them. The other lanes are zero.
HWY_INLINE Vector load_partial(Floats d, const float* source, int64_t count) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  return hn::MaskedLoad(hn::FirstN(d, count), d, source);
#else
  float buffer[lanes] = {};
  for (int64_t lane = 0; lane < lanes && lane < count; ++lane) buffer[lane] = source[lane];
  return hn::LoadU(d, buffer);
#endif
}

// Writes `count` floats, from 0 to `lanes`, and nothing beyond them.
HWY_INLINE void store_partial(Vector value, Floats d, float* target, int64_t count) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  hn::BlendedStore(value, hn::FirstN(d, count), d, target);
#else
  float buffer[lanes];
  hn::StoreU(value, d, buffer);
  for (int64_t lane = 0; lane < lanes && lane < count; ++lane) target[lane] = buffer[lane];
#endif
}

// A whole vector where `count` allows. The branch vanishes where `count` is a constant.
HWY_INLINE Vector load_up_to(Floats d, const float* source, int64_t count) {
  return count >= lanes ? hn::LoadU(d, source) : load_partial(d, source, count);
}

HWY_INLINE void store_up_to(Vector value, Floats d, float* target, int64_t count) {
  if (count >= lanes) {
    hn::StoreU(value, d, target);
  } else {
    store_partial(value, d, target, count);
  }
}

// at_least and at_most give x where either operand is NaN. x86 does so for its second operand.
HWY_INLINE Vector at_least(Vector x, Vector bound) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  return hn::Max(bound, x);
#else
  return hn::IfThenElse(hn::Lt(x, bound), bound, x);
#endif
}

HWY_INLINE Vector at_most(Vector x, Vector bound) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  return hn::Min(bound, x);
#else
  return hn::IfThenElse(hn::Gt(x, bound), bound, x);
#endif
}

// NaN wins on either side.
HWY_INLINE Vector maximum(Vector first, Vector second) {
  return hn::IfThenElse(hn::IsNaN(second), second, at_least(first, second));
}

HWY_INLINE Vector minimum(Vector first, Vector second) {
  return hn::IfThenElse(hn::IsNaN(second), second, at_most(first, second));
}

HWY_INLINE Vector clip(Floats d, Vector x, float lowest, float highest) {
  return at_most(at_least(x, hn::Set(d, lowest)), hn::Set(d, highest));
}

// The coefficients rise from the constant term.
template <typename... Higher>
HWY_INLINE Vector polynomial(Floats d, Vector x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return hn::Set(d, constant);
  } else {
    return hn::MulAdd(polynomial(d, x, higher...), x, hn::Set(d, constant));
  }
}

namespace detail {

// Adding this rounds a small float to an integer, and leaves that plus the exponent bias in the lowest bits.
constexpr float rounder = 0x1.8p23F + 127;
// ln 2 in two parts. The first is short enough for its product with an exponent to be exact.
constexpr float ln2_high = 0x1.62ep-1F;
constexpr float ln2_low = static_cast<float>(std::numbers::ln2 - ln2_high);

// 2^n from n + rounder, for n in [-126, 127].
HWY_INLINE Vector power_of_two(Floats d, Vector rounded) {
  return hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), rounded)));
}

// e^x = 2^n * (1 + fraction), where `rounded` is n + rounder + the lift that split_exp was given.
struct ExpParts {
  Vector rounded;
  Vector fraction;
};

HWY_INLINE ExpParts split_exp(Floats d, Vector x, int lift = 0) {
  const Vector offset = hn::Set(d, rounder + static_cast<float>(lift));
  const Vector rounded = hn::MulAdd(x, hn::Set(d, std::numbers::log2e_v<float>), offset);
  const Vector n = hn::Sub(rounded, offset);
  const Vector rest = hn::NegMulAdd(n, hn::Set(d, ln2_low), hn::NegMulAdd(n, hn::Set(d, ln2_high), x));
  const Vector curve = polynomial(d, rest, 0.49999997F, 0.16666543F, 0.0416672F, 0.008366538F, 0.0013882515F);
  return {rounded, hn::MulAdd(hn::Mul(rest, rest), curve, rest)};
}

// e^x - 1 for x in [-87, 0], accurate near zero too.
HWY_INLINE Vector expm1_of_negative(Floats d, Vector x) {
  const ExpParts parts = split_exp(d, x);
  const Vector scale = power_of_two(d, parts.rounded);
  return hn::MulAdd(parts.fraction, scale, hn::Sub(scale, hn::Set(d, 1)));
}

}  // namespace detail

HWY_INLINE Vector exp(Floats d, Vector x) {
  const detail::ExpParts parts = detail::split_exp(d, clip(d, x, -104, 89));
  // Two factors of about 2^(n/2) reach the subnormal numbers and infinity.
  const Vector rounder = hn::Set(d, detail::rounder);
  const Vector half = hn::MulAdd(hn::Sub(parts.rounded, rounder), hn::Set(d, 0.5F), rounder);
  const Vector first = detail::power_of_two(d, half);
  const Vector second = detail::power_of_two(d, hn::Add(hn::Sub(parts.rounded, half), rounder));
  return hn::Mul(hn::MulAdd(parts.fraction, first, first), second);
}

constexpr int lift_bits = 32;
constexpr float exp_lift = int64_t{1} << lift_bits;

// exp_lift * e^x for x <= 0, which is cheaper than exp. It is a normal number until e^x rounds to zero. The
// factor cancels in a quotient, so only the last operation meets a subnormal number, and rounds to it once.
HWY_INLINE Vector lifted_exp(Floats d, Vector x) {
  const detail::ExpParts parts = detail::split_exp(d, x, lift_bits);
  const Vector scale = detail::power_of_two(d, parts.rounded);
  return hn::IfThenZeroElse(hn::Lt(x, hn::Set(d, -104)), hn::MulAdd(parts.fraction, scale, scale));
}

HWY_INLINE Vector log(Floats d, Vector x) {
  const hn::RebindToSigned<Floats> integers;
  const auto is_subnormal = hn::Lt(x, hn::Set(d, std::numeric_limits<float>::min()));
  const Vector normal = hn::Abs(hn::IfThenElse(is_subnormal, hn::Mul(x, hn::Set(d, 0x1p23F)), x));

  // normal = 2^n * mantissa, with the mantissa between the roots of 1/2 and 2.
  const auto root_of_half = hn::BitCast(integers, hn::Set(d, std::numbers::sqrt2_v<float> / 2));
  const auto offset = hn::Sub(hn::BitCast(integers, normal), root_of_half);
  const Vector mantissa = hn::BitCast(d, hn::Add(hn::And(offset, hn::Set(integers, 0x7fffff)), root_of_half));
  const Vector n =
      hn::Sub(hn::ConvertTo(d, hn::ShiftRight<23>(offset)), hn::IfThenElseZero(is_subnormal, hn::Set(d, 23)));

  // ln m = 2 atanh((m - 1) / (m + 1)), by its series.
  const Vector ratio = hn::Div(hn::Sub(mantissa, hn::Set(d, 1)), hn::Add(mantissa, hn::Set(d, 1)));
  const Vector series = polynomial(d, hn::Mul(ratio, ratio), 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
  Vector result = hn::MulAdd(ratio, series, hn::Mul(n, hn::Set(d, detail::ln2_low)));
  result = hn::MulAdd(n, hn::Set(d, detail::ln2_high), result);

  result = hn::IfThenElse(hn::Lt(x, hn::Set(d, infinity)), result, x);
  result = hn::IfThenElse(hn::Eq(x, hn::Zero(d)), hn::Set(d, -infinity), result);
  return hn::IfThenElse(hn::Lt(x, hn::Zero(d)), hn::Set(d, std::numeric_limits<float>::quiet_NaN()), result);
}

HWY_INLINE Vector tanh(Floats d, Vector x) {
  const Vector size = at_most(hn::Abs(x), hn::Set(d, 10));
  const Vector drop = detail::expm1_of_negative(d, hn::Mul(size, hn::Set(d, -2)));
  return hn::CopySign(hn::Div(drop, hn::Add(drop, hn::Set(d, 2))), x);
}

HWY_INLINE Vector erf(Floats d, Vector x) {
  const Vector size = at_most(hn::Abs(x), hn::Set(d, 4));
  // ln(erfc(size)) / size
  const Vector slope =
      polynomial(d, size, -1.1283792F, -0.636619F, -0.10278284F, 0.019176843F, 0.00010717541F, -0.0016047561F,
                 0.00059387076F, -0.000105354964F, 7.7301465e-06F);
  return hn::CopySign(detail::expm1_of_negative(d, hn::Mul(size, slope)), x);
}

HWY_INLINE Vector sigmoid(Floats d, Vector x) {
  const Vector large = hn::Set(d, exp_lift);
  const Vector small = lifted_exp(d, hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, hn::Zero(d)), small, large), hn::Add(large, small));
}

// GELU for x < -6: minus the normal density, times the asymptotic series of Mills' ratio.
HWY_INLINE Vector far_gelu(Floats d, Vector x) {
  constexpr float peak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  const Vector square = hn::Mul(x, x);
  const Vector series =
      polynomial(d, hn::Div(hn::Set(d, 1), square), 1.0F, -1.0F, 3.0F, -15.0F, 105.0F, -945.0F);
  const Vector lifted = hn::Mul(lifted_exp(d, hn::Mul(square, hn::Set(d, -0.5F))), series);
  // Minus infinity gives NaN, as it does in the formula.
  return hn::MulAdd(lifted, hn::Set(d, -peak / exp_lift), hn::Mul(x, hn::Zero(d)));
}

// Takes the normal distribution's tail as a power of two, which needs no division. The fit is as good as
// float32, since a bias of 3e-7 grows to 5e-5 through BERT, and keeps four digits of the tail itself.
HWY_INLINE Vector gelu(Floats d, Vector x) {
  constexpr float reach = 6;
  const Vector size = at_most(hn::Abs(x), hn::Set(d, reach));
  const Vector power =
      polynomial(d, size, -1.0F, -1.1511062F, -0.45919767F, -0.05253011F, 0.0071078795F, -0.00015903826F,
                 -0.00018812978F, 4.5141674e-05F, -4.7385506e-06F, 1.976608e-07F);
  const Vector rounded = hn::Add(power, hn::Set(d, detail::rounder));
  const Vector rest = hn::Sub(power, hn::Sub(rounded, hn::Set(d, detail::rounder)));
  const Vector mantissa =
      polynomial(d, rest, 1.0F, 0.693147F, 0.24022242F, 0.055507336F, 0.009671513F, 0.0013264724F);
  const Vector tail = hn::Mul(mantissa, detail::power_of_two(d, rounded));
  const Vector near = hn::Mul(x, hn::IfThenElse(hn::Lt(x, hn::Zero(d)), tail, hn::Sub(hn::Set(d, 1), tail)));
  const auto is_far = hn::Lt(x, hn::Set(d, -reach));
  return HWY_LIKELY(hn::AllFalse(d, is_far)) ? near : hn::IfThenElse(is_far, far_gelu(d, x), near);
}

// max(x, 0) + ln(1 + e^-|x|). The last term puts back what rounding dropped from the logarithm's argument.
HWY_INLINE Vector softplus(Floats d, Vector x) {
  const Vector one = hn::Set(d, 1);
  const Vector small = hn::Mul(lifted_exp(d, hn::Neg(hn::Abs(x))), hn::Set(d, 1 / exp_lift));
  const Vector sum = hn::Add(one, small);
  const Vector dropped = hn::Sub(small, hn::Sub(sum, one));
  return hn::Add(at_least(x, hn::Zero(d)), hn::Add(log(d, sum), hn::Div(dropped, sum)));
}

// From 2^23 on every float is whole, so adding that rounds. Highway's baseline misrounds next to a half.
HWY_INLINE Vector round_to_even(Floats d, Vector x) {
  const Vector whole = hn::Set(d, 0x1p23F);
  const Vector size = hn::Abs(x);
  return hn::IfThenElse(hn::Lt(size, whole), hn::CopySign(hn::Sub(hn::Add(size, whole), whole), x), x);
}

// target[i] = function(d, source[i]). The two may be the same.
template <typename Function>
HWY_INLINE void map_floats(const float* source, float* target, int64_t count, Function function) {
  const Floats d;
  int64_t index = 0;
  for (; index + lanes <= count; index += lanes) {
    hn::StoreU(function(d, hn::LoadU(d, source + index)), d, target + index);
  }
  const int64_t rest = count - index;
  if (rest > 0) store_partial(function(d, load_partial(d, source + index, rest)), d, target + index, rest);
}

}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
