// What the fast formulas of ops/elementwise/*.def are written in, and those formulas for each instruction
// set.
#if defined(GRAPHMILL_VECTOR_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAPHMILL_VECTOR_LANES_INL_H
#undef GRAPHMILL_VECTOR_LANES_INL_H
#else
#define GRAPHMILL_VECTOR_LANES_INL_H
#endif

#include "engines/vector/math-inl.h"
#include "ops/elementwise/definition.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE::formulas {

namespace math = graphmill::vector::HWY_NAMESPACE;

// A vector of floats or doubles. A number converts to one, so that formulas can hold constants.
template <typename T>
struct LanesOf {
  using Element = T;
  using Tag = hn::ScalableTag<T>;
  using Raw = hn::Vec<Tag>;

  struct Truths {
    hn::Mask<Tag> raw;
  };

// A friend that is defined in its class does not get the instruction set of its surroundings.
#define GRAPHMILL_ON_LANES friend HWY_INLINE HWY_ATTR
  HWY_INLINE LanesOf(Raw vector) : raw(vector) {}                   // NOLINT(google-explicit-constructor)
  HWY_INLINE LanesOf(double number) : raw(splat(Tag(), number)) {}  // NOLINT(google-explicit-constructor)

  GRAPHMILL_ON_LANES LanesOf operator+(LanesOf a, LanesOf b) { return hn::Add(a.raw, b.raw); }
  GRAPHMILL_ON_LANES LanesOf operator-(LanesOf a, LanesOf b) { return hn::Sub(a.raw, b.raw); }
  GRAPHMILL_ON_LANES LanesOf operator*(LanesOf a, LanesOf b) { return hn::Mul(a.raw, b.raw); }
  GRAPHMILL_ON_LANES LanesOf operator/(LanesOf a, LanesOf b) { return hn::Div(a.raw, b.raw); }
  GRAPHMILL_ON_LANES LanesOf operator-(LanesOf x) { return hn::Neg(x.raw); }
  // a * b + c, rounded once except on the baseline.
  GRAPHMILL_ON_LANES LanesOf fma(LanesOf a, LanesOf b, LanesOf c) { return hn::MulAdd(a.raw, b.raw, c.raw); }

  GRAPHMILL_ON_LANES Truths operator==(LanesOf a, LanesOf b) { return {hn::Eq(a.raw, b.raw)}; }
  GRAPHMILL_ON_LANES Truths operator<(LanesOf a, LanesOf b) { return {hn::Lt(a.raw, b.raw)}; }
  GRAPHMILL_ON_LANES Truths operator<=(LanesOf a, LanesOf b) { return {hn::Le(a.raw, b.raw)}; }
  GRAPHMILL_ON_LANES Truths operator>(LanesOf a, LanesOf b) { return {hn::Gt(a.raw, b.raw)}; }
  GRAPHMILL_ON_LANES Truths operator>=(LanesOf a, LanesOf b) { return {hn::Ge(a.raw, b.raw)}; }
  GRAPHMILL_ON_LANES Truths is_nan(LanesOf x) { return {hn::IsNaN(x.raw)}; }
  GRAPHMILL_ON_LANES Truths operator&(Truths a, Truths b) { return {hn::And(a.raw, b.raw)}; }
  GRAPHMILL_ON_LANES Truths operator|(Truths a, Truths b) { return {hn::Or(a.raw, b.raw)}; }
  GRAPHMILL_ON_LANES Truths operator!(Truths a) { return {hn::Not(a.raw)}; }
  GRAPHMILL_ON_LANES LanesOf where(Truths condition, LanesOf if_true, LanesOf if_false) {
    return hn::IfThenElse(condition.raw, if_true.raw, if_false.raw);
  }

  GRAPHMILL_ON_LANES LanesOf maximum(LanesOf a, LanesOf b) { return math::maximum(a.raw, b.raw); }
  GRAPHMILL_ON_LANES LanesOf minimum(LanesOf a, LanesOf b) { return math::minimum(a.raw, b.raw); }
  GRAPHMILL_ON_LANES LanesOf at_most(LanesOf x, LanesOf bound) { return math::at_most(x.raw, bound.raw); }
  GRAPHMILL_ON_LANES LanesOf clip(LanesOf x, T lowest, T highest) {
    return math::clip(Tag(), x.raw, lowest, highest);
  }
  GRAPHMILL_ON_LANES LanesOf abs(LanesOf x) { return hn::Abs(x.raw); }
  GRAPHMILL_ON_LANES LanesOf copysign(LanesOf size, LanesOf sign) { return hn::CopySign(size.raw, sign.raw); }
  // Here and in ceil, Highway's baseline loses the sign of a zero result.
  GRAPHMILL_ON_LANES LanesOf floor(LanesOf x) { return copysign(hn::Floor(x.raw), x); }
  GRAPHMILL_ON_LANES LanesOf ceil(LanesOf x) { return copysign(hn::Ceil(x.raw), x); }
  GRAPHMILL_ON_LANES LanesOf round(LanesOf x) { return round_to_even(Tag(), x.raw); }
  GRAPHMILL_ON_LANES LanesOf sqrt(LanesOf x) { return hn::Sqrt(x.raw); }

  GRAPHMILL_ON_LANES LanesOf exp(LanesOf x) { return math::exp(Tag(), x.raw); }
  GRAPHMILL_ON_LANES LanesOf expm1(LanesOf x) { return math::expm1(Tag(), x.raw); }
  GRAPHMILL_ON_LANES LanesOf log(LanesOf x) { return math::log(Tag(), x.raw); }
  GRAPHMILL_ON_LANES LanesOf log1p(LanesOf x) { return math::log1p(Tag(), x.raw); }
  GRAPHMILL_ON_LANES LanesOf tanh(LanesOf x) { return math::tanh(Tag(), x.raw); }
  GRAPHMILL_ON_LANES LanesOf sigmoid(LanesOf x) { return math::sigmoid(Tag(), x.raw); }
  GRAPHMILL_ON_LANES LanesOf softplus(LanesOf x) { return math::softplus(Tag(), x.raw); }
#undef GRAPHMILL_ON_LANES

  Raw raw;
};

using Lanes = LanesOf<float>;

// The coefficients rise from the constant term.
template <typename T, typename... Coefficients>
HWY_INLINE LanesOf<T> polynomial(LanesOf<T> x, Coefficients... coefficients) {
  return math::polynomial(hn::ScalableTag<T>(), x.raw, static_cast<T>(coefficients)...);
}

// The rarer functions, and these two for doubles, are in elementwise/special_math-inl.h.
HWY_INLINE Lanes erf(Lanes x) {
  return math::erf(Floats(), x.raw);
}

HWY_INLINE Lanes gelu(Lanes x) {
  return math::gelu(Floats(), x.raw);
}

#define GRAPHMILL_FAST_INLINE HWY_INLINE
#include "ops/elementwise/definitions-inl.h"

}  // namespace graphmill::vector::HWY_NAMESPACE::formulas
HWY_AFTER_NAMESPACE();

#endif
