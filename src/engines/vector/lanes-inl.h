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

// A vector of floats. A number converts to one, so that formulas can hold constants.
struct Lanes {
  HWY_INLINE Lanes(Vector vector) : raw(vector) {}                    // NOLINT(google-explicit-constructor)
  HWY_INLINE Lanes(float number) : raw(hn::Set(Floats(), number)) {}  // NOLINT(google-explicit-constructor)

  Vector raw;
};

struct Truths {
  decltype(hn::FirstN(Floats(), 0)) raw;
};

HWY_INLINE Lanes operator+(Lanes a, Lanes b) {
  return hn::Add(a.raw, b.raw);
}

HWY_INLINE Lanes operator-(Lanes a, Lanes b) {
  return hn::Sub(a.raw, b.raw);
}

HWY_INLINE Lanes operator*(Lanes a, Lanes b) {
  return hn::Mul(a.raw, b.raw);
}

HWY_INLINE Lanes operator/(Lanes a, Lanes b) {
  return hn::Div(a.raw, b.raw);
}

HWY_INLINE Lanes operator-(Lanes x) {
  return hn::Neg(x.raw);
}

HWY_INLINE Truths operator==(Lanes a, Lanes b) {
  return {hn::Eq(a.raw, b.raw)};
}

HWY_INLINE Truths operator<(Lanes a, Lanes b) {
  return {hn::Lt(a.raw, b.raw)};
}

HWY_INLINE Truths operator<=(Lanes a, Lanes b) {
  return {hn::Le(a.raw, b.raw)};
}

HWY_INLINE Truths operator>(Lanes a, Lanes b) {
  return {hn::Gt(a.raw, b.raw)};
}

HWY_INLINE Truths operator>=(Lanes a, Lanes b) {
  return {hn::Ge(a.raw, b.raw)};
}

HWY_INLINE Truths is_nan(Lanes x) {
  return {hn::IsNaN(x.raw)};
}

HWY_INLINE Lanes where(Truths condition, Lanes if_true, Lanes if_false) {
  return hn::IfThenElse(condition.raw, if_true.raw, if_false.raw);
}

HWY_INLINE Lanes one_if(Truths condition) {
  return hn::IfThenElseZero(condition.raw, hn::Set(Floats(), 1));
}

HWY_INLINE Lanes maximum(Lanes a, Lanes b) {
  return math::maximum(a.raw, b.raw);
}

HWY_INLINE Lanes minimum(Lanes a, Lanes b) {
  return math::minimum(a.raw, b.raw);
}

HWY_INLINE Lanes clip(Lanes x, float lowest, float highest) {
  return math::clip(Floats(), x.raw, lowest, highest);
}

// The coefficients rise from the constant term.
template <typename... Coefficients>
HWY_INLINE Lanes polynomial(Lanes x, Coefficients... coefficients) {
  return math::polynomial(Floats(), x.raw, coefficients...);
}

HWY_INLINE Lanes abs(Lanes x) {
  return hn::Abs(x.raw);
}

// Here and in ceil, Highway's baseline loses the sign of a zero result.
HWY_INLINE Lanes floor(Lanes x) {
  return hn::CopySign(hn::Floor(x.raw), x.raw);
}

HWY_INLINE Lanes ceil(Lanes x) {
  return hn::CopySign(hn::Ceil(x.raw), x.raw);
}

HWY_INLINE Lanes round(Lanes x) {
  return round_to_even(Floats(), x.raw);
}

HWY_INLINE Lanes sqrt(Lanes x) {
  return hn::Sqrt(x.raw);
}

HWY_INLINE Lanes exp(Lanes x) {
  return math::exp(Floats(), x.raw);
}

HWY_INLINE Lanes log(Lanes x) {
  return math::log(Floats(), x.raw);
}

HWY_INLINE Lanes erf(Lanes x) {
  return math::erf(Floats(), x.raw);
}

HWY_INLINE Lanes tanh(Lanes x) {
  return math::tanh(Floats(), x.raw);
}

HWY_INLINE Lanes sigmoid(Lanes x) {
  return math::sigmoid(Floats(), x.raw);
}

HWY_INLINE Lanes softplus(Lanes x) {
  return math::softplus(Floats(), x.raw);
}

HWY_INLINE Lanes gelu(Lanes x) {
  return math::gelu(Floats(), x.raw);
}

#define GRAPHMILL_FAST_INLINE HWY_INLINE
#include "ops/elementwise/definitions-inl.h"

}  // namespace graphmill::vector::HWY_NAMESPACE::formulas
HWY_AFTER_NAMESPACE();

#endif
