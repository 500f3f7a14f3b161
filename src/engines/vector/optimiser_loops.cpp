#include "engines/vector/optimiser_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/optimiser_loops.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

// The elements to update.
struct Stretch {
  const OptimiserStep& step;
  const float* gradient;
  int64_t start;
  int64_t count;

  HWY_INLINE Vector scalar(int index) const {
    return hn::Set(Floats(), static_cast<float>(step.scalars[index]));
  }
  HWY_INLINE Vector one_minus(int index) const {
    return hn::Set(Floats(), static_cast<float>(1 - step.scalars[index]));
  }
};

// Calls rule(gradient, values) with a vector of each variable. Averages of zero gradients decay into
// subnormal numbers, which are slow and never reach zero. So they are flushed, unless the rule divides by
// their root with an `epsilon` too small to hide them.
template <int Variables, typename Rule>
HWY_INLINE void update(const Stretch& stretch, Vector epsilon, const Rule& rule) {
  const Floats d;
  const Vector min_kept =
      hn::IfThenZeroElse(hn::Lt(epsilon, hn::Set(d, 1e-12F)), hn::Set(d, std::numeric_limits<float>::min()));
  const float* gradient = stretch.gradient;
  float* variables[Variables];
  for (int which = 0; which < Variables; ++which)
    variables[which] = static_cast<float*>(stretch.step.variables[which]) + stretch.start;
  for_each_vector(stretch.count, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    Vector values[Variables];
    HWY_UNROLL(4)
    for (int which = 0; which < Variables; ++which)
      values[which] = load_up_to(d, variables[which] + index, width);
    rule(load_up_to(d, gradient + index, width), values);
    HWY_UNROLL(4)
    for (int which = 0; which < Variables; ++which) {
      Vector value = values[which];
      if (which > 0) value = hn::IfThenZeroElse(hn::Lt(hn::Abs(value), min_kept), value);
      store_up_to(value, d, variables[which] + index, width);
    }
  });
}

// For a rule that does not divide.
template <int Variables, typename Rule>
HWY_INLINE void update(const Stretch& stretch, const Rule& rule) {
  update<Variables>(stretch, hn::Set(Floats(), 1), rule);
}

HWY_INLINE Vector blend(Vector old, Vector fresh, Vector share) {
  return hn::MulAdd(hn::Sub(fresh, old), share, old);
}

void descend(const Stretch& stretch) {
  const Vector rate = stretch.scalar(0);
  update<1>(stretch, [&](Vector gradient, Vector* values)
                         GRAPHMILL_LOOP_BODY { values[0] = hn::NegMulAdd(rate, gradient, values[0]); });
}

// Keras keeps the sum multiplied by minus the rate.
void apply_momentum(const Stretch& stretch, bool is_keras) {
  const Vector one = hn::Set(Floats(), 1);
  const Vector before = is_keras ? hn::Neg(stretch.scalar(0)) : one;
  const Vector after = is_keras ? one : hn::Neg(stretch.scalar(0));
  const Vector momentum = stretch.scalar(1);
  const bool nesterov = stretch.step.attributes.nesterov;
  update<2>(stretch, [&](Vector gradient, Vector* values) GRAPHMILL_LOOP_BODY {
    const Vector push = hn::Mul(gradient, before);
    values[1] = hn::MulAdd(values[1], momentum, push);
    values[0] = hn::MulAdd(nesterov ? hn::MulAdd(values[1], momentum, push) : values[1], after, values[0]);
  });
}

void apply_adagrad(const Stretch& stretch) {
  const Vector rate = stretch.scalar(0);
  const Vector epsilon = stretch.scalar(1);
  const bool keeps_squares = stretch.step.attributes.keeps_squares;
  update<2>(stretch, epsilon, [&](Vector gradient, Vector* values) GRAPHMILL_LOOP_BODY {
    if (!keeps_squares) values[1] = hn::MulAdd(gradient, gradient, values[1]);
    values[0] = hn::NegMulAdd(rate, hn::Div(gradient, hn::Add(hn::Sqrt(values[1]), epsilon)), values[0]);
  });
}

template <bool IsCentred>
void apply_rms_prop(const Stretch& stretch) {
  constexpr int variables = IsCentred ? 4 : 3;
  const Vector rate = stretch.scalar(0);
  const Vector share = stretch.one_minus(1);
  const Vector momentum = stretch.scalar(2);
  const Vector epsilon = stretch.scalar(3);
  update<variables>(stretch, epsilon, [&](Vector gradient, Vector* values) GRAPHMILL_LOOP_BODY {
    Vector& square = values[variables - 2];
    Vector& velocity = values[variables - 1];
    square = blend(square, hn::Mul(gradient, gradient), share);
    if (IsCentred) values[1] = blend(values[1], gradient, share);
    const Vector variance = IsCentred ? hn::NegMulAdd(values[1], values[1], square) : square;
    velocity = hn::MulAdd(velocity, momentum,
                          hn::Div(hn::Mul(rate, gradient), hn::Sqrt(hn::Add(variance, epsilon))));
    values[0] = hn::Sub(values[0], velocity);
  });
}

template <bool KeepsPeak>
void apply_adam(const Stretch& stretch) {
  constexpr int variables = KeepsPeak ? 4 : 3;
  const Vector rate = stretch.scalar(2);
  const Vector mean_share = stretch.one_minus(3);
  const Vector square_share = stretch.one_minus(4);
  const Vector epsilon = stretch.scalar(5);
  const bool nesterov = stretch.step.attributes.nesterov;
  update<variables>(stretch, epsilon, [&](Vector gradient, Vector* values) GRAPHMILL_LOOP_BODY {
    Vector& peak = values[variables - 1];
    values[1] = blend(values[1], gradient, mean_share);
    values[2] = blend(values[2], hn::Mul(gradient, gradient), square_share);
    if (KeepsPeak) peak = maximum(values[2], peak);
    const Vector direction = nesterov ? blend(values[1], gradient, mean_share) : values[1];
    values[0] = hn::NegMulAdd(rate, hn::Div(direction, hn::Add(hn::Sqrt(peak), epsilon)), values[0]);
  });
}

void apply_rule(const OptimiserStep& step, const float* gradient, int64_t start, int64_t count) {
  const Stretch stretch{step, gradient, start, count};
  switch (step.attributes.rule) {
    case OptimiserRule::descent:
      return descend(stretch);
    case OptimiserRule::momentum:
      return apply_momentum(stretch, false);
    case OptimiserRule::keras_momentum:
      return apply_momentum(stretch, true);
    case OptimiserRule::adagrad:
      return apply_adagrad(stretch);
    case OptimiserRule::rms_prop:
      return apply_rms_prop<false>(stretch);
    case OptimiserRule::centred_rms_prop:
      return apply_rms_prop<true>(stretch);
    case OptimiserRule::adam:
      return apply_adam<false>(stretch);
    default:
      return apply_adam<true>(stretch);
  }
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(apply_rule);

void optimise(const OptimiserStep& step, const float* gradient, int64_t start, int64_t count) {
  HWY_DYNAMIC_DISPATCH(apply_rule)(step, gradient, start, count);
}

}  // namespace graphmill::vector
#endif
