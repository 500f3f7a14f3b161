// The functions of fast formulas that no other kernel needs. They rely on a fused multiply-add, which the
// baseline lacks. The polynomials are Chebyshev fits.
#if defined(GRAPHMILL_ELEMENTWISE_SPECIAL_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAPHMILL_ELEMENTWISE_SPECIAL_MATH_INL_H
#undef GRAPHMILL_ELEMENTWISE_SPECIAL_MATH_INL_H
#else
#define GRAPHMILL_ELEMENTWISE_SPECIAL_MATH_INL_H
#endif

#include <cmath>
#include <tuple>

#include "engines/vector/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE::formulas {

using Doubles = LanesOf<double>;

template <typename T>
constexpr bool is_float32 = std::is_same_v<T, float>;
constexpr double half_pi = std::numbers::pi / 2;
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

using ScalarFunction = double (*)(double first, double second);

template <typename T>
HWY_NOINLINE __attribute__((cold)) void compute_flagged(const T* flags, const T* first, const T* second,
                                                        T* results, ScalarFunction function) {
  for (size_t lane = 0; lane < hn::Lanes(hn::ScalableTag<T>()); ++lane) {
    if (flags[lane] != 0) results[lane] = static_cast<T>(function(first[lane], second[lane]));
  }
}

// `usual`, but with the scalar function's results in the lanes that the vector formula does not reach.
template <typename T>
HWY_INLINE LanesOf<T> unless_rare(typename LanesOf<T>::Truths is_rare, LanesOf<T> usual,
                                  ScalarFunction function, LanesOf<T> first,
                                  std::type_identity_t<LanesOf<T>> second = 0) {
  const hn::ScalableTag<T> d;
  if (HWY_LIKELY(hn::AllFalse(d, is_rare.raw))) return usual;
  T stored[4][hn::MaxLanes(d)];
  hn::StoreU(where(is_rare, 1, 0).raw, d, stored[0]);
  hn::StoreU(first.raw, d, stored[1]);
  hn::StoreU(second.raw, d, stored[2]);
  hn::StoreU(usual.raw, d, stored[3]);
  compute_flagged(stored[0], stored[1], stored[2], stored[3], function);
  return hn::LoadU(d, stored[3]);
}

// Formula::of on doubles, rounded once. The baseline lacks the functions that are left unqualified.
template <typename Formula, typename... Operands>
HWY_INLINE Lanes in_doubles(Operands... operands) {
  const Doubles::Tag wide;
  const hn::Half<std::tuple_element_t<0, std::tuple<typename Operands::Tag...>>> half;
  const Doubles lower = Formula::of(Doubles(hn::PromoteTo(wide, hn::LowerHalf(half, operands.raw)))...);
  const Doubles upper = Formula::of(Doubles(hn::PromoteTo(wide, UpperHalf(half, operands.raw)))...);
  return Combine(hn::Twice<decltype(half)>(), hn::DemoteTo(half, upper.raw), hn::DemoteTo(half, lower.raw));
}

// The sine and cosine of the rest, after whole quarter turns are taken from a positive angle.
template <typename T>
class ReducedAngle {
 public:
  using L = LanesOf<T>;

  HWY_INLINE ReducedAngle(L angle, int added_quarters)
      : is_huge(angle > (is_float32<T> ? 0x1p20 : 0x1p40)),
        quarters_(fma(angle, 1 / half_pi, rounder + added_quarters)) {
    const L turned = quarters_ - (rounder + added_quarters);
    if constexpr (is_float32<T>) {
      const L rest =
          fma(turned, 0x1.ee59dap-50, fma(turned, 0x1.777a5cp-25, fma(turned, -0x1.921fb6p+0, angle)));
      const L square = rest * rest;
      sine_ = fma(rest * square, polynomial(square, -0.16666664, 0.008332569, -0.00019551699), rest);
      cosine_ = polynomial(square, 1, -0.5, 0.041666664, -0.0013888123, 2.4511668e-05);
    } else {
      const L rest = fma(turned, 0x1.f1976b7ed8fbcp-110,
                         fma(turned, -0x1.1a62633145c07p-54, fma(turned, -0x1.921fb54442d18p+0, angle)));
      const L square = rest * rest;
      sine_ = fma(rest * square,
                  polynomial(square, -0.16666666666666666, 0.008333333333330946, -0.000198412698367539,
                             2.7557316100128336e-06, -2.5051131339848143e-08, 1.5918092905114907e-10),
                  rest);
      cosine_ =
          polynomial(square, 1, -0.5, 0.041666666666666664, -0.0013888888888887395, 2.4801587298762765e-05,
                     -2.755731727021332e-07, 2.0876145952384525e-09, -1.1382609660408365e-11);
    }
  }

  // Both are of the whole angle, with the added quarters.
  HWY_INLINE L sine() const {
    const auto sign =
        hn::And(hn::BitCast(Tag(), hn::ShiftLeft<8 * sizeof(T) - 2>(bits())), hn::SignBit(Tag()));
    return hn::Xor(where(is_odd(), cosine_, sine_).raw, sign);
  }
  HWY_INLINE L tangent() const { return where(is_odd(), -cosine_, sine_) / where(is_odd(), sine_, cosine_); }

  // Three parts of pi are too few there.
  typename L::Truths is_huge;

 private:
  using Tag = typename L::Tag;
  using Words = hn::RebindToUnsigned<Tag>;
  // Adding it leaves the nearest integer in the lowest bits.
  static constexpr double rounder = is_float32<T> ? 0x1.8p23 : 0x1.8p52;

  HWY_INLINE hn::Vec<Words> bits() const { return hn::BitCast(Words(), quarters_.raw); }
  HWY_INLINE typename L::Truths is_odd() const {
    return {hn::RebindMask(Tag(), hn::TestBit(bits(), hn::Set(Words(), 1)))};
  }

  L quarters_;
  L sine_ = 0;
  L cosine_ = 0;
};

// An odd function of x, from its value at |x|.
template <typename T>
HWY_INLINE LanesOf<T> mirrored(LanesOf<T> value, LanesOf<T> x) {
  return hn::Xor(value.raw, hn::And(x.raw, hn::SignBit(hn::ScalableTag<T>())));
}

template <typename T>
HWY_INLINE LanesOf<T> sin(LanesOf<T> x) {
  const ReducedAngle<T> angle(abs(x), 0);
  return unless_rare(
      angle.is_huge, mirrored(angle.sine(), x), [](double y, double) { return std::sin(y); }, x);
}

template <typename T>
HWY_INLINE LanesOf<T> cos(LanesOf<T> x) {
  const ReducedAngle<T> angle(abs(x), 1);
  return unless_rare(angle.is_huge, angle.sine(), [](double y, double) { return std::cos(y); }, x);
}

template <typename T>
HWY_INLINE LanesOf<T> tan(LanesOf<T> x) {
  const ReducedAngle<T> angle(abs(x), 0);
  return unless_rare(
      angle.is_huge, mirrored(angle.tangent(), x), [](double y, double) { return std::tan(y); }, x);
}

// For x in [-1/2, 1/2].
template <typename T>
HWY_INLINE LanesOf<T> small_asin(LanesOf<T> x, LanesOf<T> square) {
  if constexpr (is_float32<T>) {
    return fma(x * square, polynomial(square, 0.16666673, 0.07498855, 0.04500138, 0.026554542, 0.038085025),
               x);
  } else {
    return fma(
        x * square,
        polynomial(square, 0.1666666666666665, 0.07500000000020764, 0.044642857103423646, 0.03038194736709848,
                   0.02237204763174451, 0.017355259955786323, 0.013929652902326633, 0.011875494382636922,
                   0.0078029494773533175, 0.01603551434914882, -0.010749050339697808, 0.028169218060881414),
        x);
  }
}

// asin(size) up to a half. Above, it is acos(size) / 2, which is asin(sqrt((1 - size) / 2)).
template <typename T>
HWY_INLINE LanesOf<T> folded_asin(LanesOf<T> size) {
  const LanesOf<T> square = where(size > 0.5, fma(size, -0.5, 0.5), size * size);
  return small_asin(where(size > 0.5, sqrt(square), size), square);
}

template <typename T>
HWY_INLINE LanesOf<T> asin(LanesOf<T> x) {
  const LanesOf<T> angle = folded_asin(abs(x));
  return copysign(where(abs(x) > 0.5, fma(angle, -2, half_pi), angle), x);
}

template <typename T>
HWY_INLINE LanesOf<T> acos(LanesOf<T> x) {
  const LanesOf<T> angle = copysign(folded_asin(abs(x)), x);
  return where(abs(x) > 0.5, fma(angle, 2, where(x < 0, std::numbers::pi, 0)), half_pi - angle);
}

// For x in [0, 1].
template <typename T>
HWY_INLINE LanesOf<T> small_atan(LanesOf<T> x) {
  const LanesOf<T> square = x * x;
  const LanesOf<T> fourth = square * square;
  if constexpr (is_float32<T>) {
    return fma(x * square,
               polynomial(square, -0.33333322, 0.19998682, -0.14257045, 0.10865759, -0.08009682, 0.04891432,
                          -0.020026747, 0.0038667389),
               x);
  } else {
    const Doubles even = polynomial(fourth, -0.14285714285384132, -0.09090908590891934, -0.06666564699289104,
                                    -0.052579733342841106, -0.04260356632601652, -0.031277189066996385,
                                    -0.015535152475414177, -0.0034958859739163094, -0.00019996189377901382);
    const Doubles odd = polynomial(fourth, 0.11111111093490827, 0.07692298971033217, 0.05881506877793656,
                                   0.04737749579527779, 0.03749486812535247, 0.023696731580048622,
                                   0.008368931178450162, 0.0010496035084968515, 1.806195461861215e-05);
    const Doubles first = polynomial(square, -0.3333333333333333, 0.1999999999999753);
    return fma(x * square, fma(fma(odd, square, even), fourth, first), x);
  }
}

template <typename T>
HWY_INLINE LanesOf<T> atan(LanesOf<T> x) {
  const LanesOf<T> size = abs(x);
  const LanesOf<T> angle = small_atan(where(size > 1, 1 / size, size));
  return copysign(where(size > 1, half_pi - angle, angle), x);
}

template <typename T>
HWY_INLINE LanesOf<T> atan2(LanesOf<T> y, LanesOf<T> x) {
  const auto is_steep = abs(y) > abs(x);
  const LanesOf<T> ratio = where(is_steep, abs(x), abs(y)) / where(is_steep, abs(y), abs(x));
  // Two zeros and two infinities have no ratio.
  const LanesOf<T> folded = small_atan(where(abs(x) == abs(y), where(x == 0, 0, 1), ratio));
  const LanesOf<T> angle = where(is_steep, half_pi - folded, folded);
  return copysign(where(copysign(1, x) < 0, std::numbers::pi - angle, angle), y);
}

// e^|x| overflows a little earlier than its half.
template <typename T>
HWY_INLINE auto nears_overflow(LanesOf<T> x) {
  return abs(abs(x) - (is_float32<T> ? 89 : 710)) < 1;
}

template <typename T>
HWY_INLINE LanesOf<T> sinh(LanesOf<T> x) {
  const LanesOf<T> rise = expm1(abs(x));
  const LanesOf<T> capped = at_most(rise, 0x1p60);
  const LanesOf<T> usual = copysign(0.5 * (rise + capped / (capped + 1)), x);
  return unless_rare(nears_overflow(x), usual, [](double y, double) { return std::sinh(y); }, x);
}

template <typename T>
HWY_INLINE LanesOf<T> cosh(LanesOf<T> x) {
  const LanesOf<T> power = exp(abs(x));
  return unless_rare(
      nears_overflow(x), fma(power, 0.5, 0.5 / power), [](double y, double) { return std::cosh(y); }, x);
}

// Above this, asinh and acosh are ln(2x), and the square might overflow.
constexpr double hyperbola_is_straight = 0x1p30;

template <typename T>
HWY_INLINE LanesOf<T> asinh(LanesOf<T> x) {
  const LanesOf<T> size = abs(x);
  const auto is_far = size > hyperbola_is_straight;
  const LanesOf<T> excess = size * size / (1 + sqrt(fma(size, size, 1)));
  return copysign(log1p(size + where(is_far, -1, excess)) + where(is_far, std::numbers::ln2, 0), x);
}

template <typename T>
HWY_INLINE LanesOf<T> acosh(LanesOf<T> x) {
  const auto is_far = x > hyperbola_is_straight;
  const LanesOf<T> root = where(is_far, 0, sqrt((x - 1) * (x + 1)));
  return log1p((x - 1) + root) + where(x < 1, not_a_number, where(is_far, std::numbers::ln2, 0));
}

template <typename T>
HWY_INLINE LanesOf<T> atanh(LanesOf<T> x) {
  const LanesOf<T> size = abs(x);
  return copysign(0.5 * log1p((size + size) / (1 - size)), x);
}

// For a positive x it is e^(-x^2) / (x + k) times a smooth function of x / (x + k).
template <typename T>
HWY_INLINE LanesOf<T> erfc(LanesOf<T> x) {
  using L = LanesOf<T>;
  constexpr double k = is_float32<T> ? 2 : 3;
  const L size = at_most(abs(x), is_float32<T> ? 10.1 : 27.3);
  const L damping = k / (size + k);
  const L ratio = damping * (size * (1 / k));
  L factor = damping;
  if constexpr (is_float32<T>) {
    factor = factor * polynomial(ratio, 1, -1.2567583, 0.4864811, 0.2117686, -0.099815, -0.0896748,
                                 -0.013019843, 0.025743656, 0.04527636, -0.027968885);
  } else {
    factor = factor * polynomial(ratio, 1, -2.385137501286538, 3.2297249974269144, -2.466237511577017,
                                 0.7161499638468105, 0.3470923935232749, -0.24114544392255213,
                                 -0.09341520858645061, 0.06368896322465256, 0.041472269230464716,
                                 -0.011036894913735832, -0.012663385257128559, -0.021270607709428044,
                                 0.057761251640256785, -0.12001015022368368, 0.2285660776167371,
                                 -0.33282161598659493, 0.37162373215056016, -0.31652698769178866,
                                 0.1956236691308457, -0.08124402652618529, 0.02010345914199322,
                                 -0.002234248742594398);
  }
  // The exponential would magnify the rounding of the square.
  const L exponent = -size * size;
  const L tail = fma(-factor, fma(size, size, exponent), factor) * exp(exponent);
  return where(x < 0, 2 - tail, tail);
}

HWY_INLINE Doubles erf(Doubles x) {
  const Doubles series = polynomial(x * x, 0.12837916709551256, -0.37612638903183543, 0.11283791670945006,
                                    -0.02686617064323777, 0.0052239776071164225, -0.0008548325975389692,
                                    0.00012055294904839707, -1.492473690741966e-05, 1.6447424703317362e-06,
                                    -1.6208483801871705e-07, 1.3720064546777686e-08, -7.795898827002142e-10);
  return where(abs(x) < 1, fma(x, series, x), copysign(1 - erfc(abs(x)), x));
}

HWY_INLINE Doubles gelu(Doubles x) {
  return 0.5 * x * erfc(x * (-1 / std::numbers::sqrt2));
}

// Exact, as a remainder always fits the type.
template <typename T>
HWY_INLINE LanesOf<T> fmod(LanesOf<T> a, LanesOf<T> b) {
  const LanesOf<T> quotient = floor(abs(a) / abs(b));
  const LanesOf<T> rest = fma(-quotient, abs(b), abs(a));
  // The quotient may have been rounded up to a whole number.
  const LanesOf<T> usual = copysign(where(rest < 0, rest + abs(b), rest), a);
  const auto is_rare = (quotient > (is_float32<T> ? 0x1p23 : 0x1p52)) | is_nan(rest);
  return unless_rare(
      is_rare, usual, [](double first, double second) { return std::fmod(first, second); }, a, b);
}

// The next three need more digits inside than their results have, so they are for floats only.

// Both series are Taylor's, and good to 1e-8, so that a power which a float can hold is exact.
struct PowerOfSize {
  static HWY_INLINE Doubles of(Doubles size, Doubles exponent) {
    const Doubles::Tag d;
    const auto [n, fraction] = detail::split_log(d, size.raw);
    const Doubles ratio = Doubles(fraction) / (Doubles(fraction) + 2);
    constexpr double scale = 2 * std::numbers::log2e;
    const Doubles series =
        polynomial(ratio * ratio, scale, scale / 3, scale / 5, scale / 7, scale / 9, scale / 11);
    const Doubles power = clip(exponent * fma(ratio, series, n), -200, 200);
    const Doubles rounded = power + detail::rounder<Doubles::Tag>;
    const Doubles rest = power - (rounded - detail::rounder<Doubles::Tag>);
    return polynomial(rest, 1, 0.6931471805599453, 0.2402265069591007, 0.055504108664821576,
                      0.009618129107628477, 0.0013333558146428441, 0.00015403530393381606,
                      1.5252733804059838e-05) *
           detail::power_of_two(d, rounded.raw);
  }
};

template <typename T>
HWY_INLINE LanesOf<T> pow(LanesOf<T> base, LanesOf<T> exponent) {
  // The logarithm there is finite for any base, so the exponent brings in infinity or NaN.
  const auto is_ordinary = (abs(base) > 0) & (abs(base) < infinity);
  const LanesOf<T> power =
      in_doubles<PowerOfSize>(abs(base), where(is_ordinary, exponent, exponent * (abs(base) + infinity)));
  const LanesOf<T> size = where((exponent == 0) | (abs(base) == 1), 1, power);
  const auto is_whole = floor(exponent) == exponent;
  const auto is_odd = is_whole & (floor(exponent * 0.5) < exponent * 0.5);
  const auto has_no_root = (base < 0) & (base > -infinity) & !is_whole;
  return where(has_no_root, not_a_number, where(is_odd, copysign(size, base), size));
}

// From here on the asymptotic series hold, and the recurrence leads here.
constexpr int gamma_shift = 8;

struct LogGammaOfPositive {
  static HWY_INLINE Doubles of(Doubles x) {
    // x (x + 1) ... (x + 7), from the products of pairs.
    const Doubles pair = x * (x + 7);
    const Doubles product = where(x < gamma_shift, pair * (pair + 6) * ((pair + 10) * (pair + 12)), 1);
    const Doubles z = where(x < gamma_shift, x + gamma_shift, x);
    const Doubles inverse = 1 / z;
    const Doubles series =
        polynomial(inverse * inverse, 1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680, 1.0 / 1188);
    constexpr double log_root_of_two_pi = 0.9189385332046728;
    return fma(z - 0.5, log(z), fma(series, inverse, log_root_of_two_pi) - z) - log(product);
  }
};

struct DigammaOfPositive {
  static HWY_INLINE Doubles of(Doubles x) {
    // 1 / x + ... + 1 / (x + 7) is the logarithmic derivative of the same product.
    const Doubles pair = x * (x + 7);
    const Doubles sum =
        fma(x, 2, 7) * polynomial(pair, 720, 504, 84, 4) / (pair * polynomial(pair, 720, 252, 28, 1));
    const Doubles z = where(x < gamma_shift, x + gamma_shift, x);
    const Doubles inverse = 1 / z;
    const Doubles series =
        polynomial(inverse * inverse, 1.0 / 12, -1.0 / 120, 1.0 / 252, -1.0 / 240, 1.0 / 132);
    return log(z) - fma(fma(series, inverse, 0.5), inverse, where(x < gamma_shift, sum, 0));
  }
};

template <typename T>
HWY_INLINE LanesOf<T> log_gamma(LanesOf<T> x) {
  const LanesOf<T> usual = where((x == 1) | (x == 2), 0, in_doubles<LogGammaOfPositive>(x));
  return unless_rare((x <= 0) | (x == infinity), usual, [](double y, double) { return log_gamma_of(y); }, x);
}

template <typename T>
HWY_INLINE LanesOf<T> digamma(LanesOf<T> x) {
  const LanesOf<T> usual = in_doubles<DigammaOfPositive>(x);
  return unless_rare((x <= 0) | (x == infinity), usual, [](double y, double) { return digamma_of(y); }, x);
}

}  // namespace graphmill::vector::HWY_NAMESPACE::formulas
HWY_AFTER_NAMESPACE();

#endif
