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

void apply_ada_max(const Stretch& stretch) {
  const auto& scalars = stretch.step.scalars;
  const Vector rate = hn::Set(Floats(), static_cast<float>(scalars[1] / (1 - scalars[0])));
  const Vector share = stretch.one_minus(2);
  const Vector decay = stretch.scalar(3);
  const Vector epsilon = stretch.scalar(4);
  update<3>(stretch, epsilon, [&](Vector gradient, Vector* values) GRAPHMILL_LOOP_BODY {
    values[1] = blend(values[1], gradient, share);
    values[2] = at_least(hn::Mul(values[2], decay), hn::Abs(gradient));
    values[0] = hn::NegMulAdd(rate, hn::Div(values[1], hn::Add(values[2], epsilon)), values[0]);
  });
}

void apply_adadelta(const Stretch& stretch) {
  const Vector rate = stretch.scalar(0);
  const Vector share = stretch.one_minus(1);
  const Vector epsilon = stretch.scalar(2);
  update<3>(stretch, epsilon, [&](Vector gradient, Vector* values) GRAPHMILL_LOOP_BODY {
    values[1] = blend(values[1], hn::Mul(gradient, gradient), share);
    const Vector change =
        hn::Mul(hn::Sqrt(hn::Div(hn::Add(values[2], epsilon), hn::Add(values[1], epsilon))), gradient);
    values[2] = blend(values[2], hn::Mul(change, change), share);
    values[0] = hn::NegMulAdd(rate, change, values[0]);
  });
}

// Moves towards zero by `amount`, and stops there.
HWY_INLINE Vector shrunk(Vector value, Vector amount) {
  return hn::CopySign(at_least(hn::Sub(hn::Abs(value), amount), hn::Zero(Floats())), value);
}

// With the usual power of -1/2. Nothing here decays, so nothing is flushed.
void apply_ftrl(const Stretch& stretch, bool is_scaled) {
  const Floats d;
  const Vector zero = hn::Zero(d);
  const Vector scale = is_scaled ? stretch.scalar(0) : hn::Set(d, 1);
  const Vector inverse_rate = hn::Set(d, is_scaled ? 1 : static_cast<float>(1 / stretch.step.scalars[0]));
  const Vector l1 = hn::Mul(stretch.scalar(1), scale);
  const Vector l2 = hn::Mul(hn::Add(stretch.scalar(2), stretch.scalar(2)), scale);
  const Vector shrinkage = hn::Add(stretch.scalar(3), stretch.scalar(3));
  update<3>(stretch, zero, [&](Vector gradient, Vector* values) GRAPHMILL_LOOP_BODY {
    const Vector before = hn::Sqrt(values[1]);
    values[1] = hn::MulAdd(gradient, gradient, values[1]);
    const Vector after = hn::Sqrt(values[1]);
    const Vector pushed = hn::MulAdd(hn::MulAdd(shrinkage, values[0], gradient), scale, values[2]);
    values[2] = hn::NegMulAdd(hn::Mul(hn::Sub(after, before), inverse_rate), values[0], pushed);
    const Vector excess = shrunk(values[2], l1);
    // It is zero where no gradient so far has had a square in float32.
    const Vector divisor = hn::MulAdd(after, inverse_rate, l2);
    values[0] = hn::IfThenZeroElse(hn::Or(hn::Eq(excess, zero), hn::Eq(divisor, zero)),
                                   hn::Div(hn::Neg(excess), divisor));
  });
}

template <bool IsAdaptive>
void apply_proximal(const Stretch& stretch) {
  constexpr int variables = IsAdaptive ? 2 : 1;
  const Floats d;
  const Vector given_rate = stretch.scalar(0);
  const Vector l1 = at_least(stretch.scalar(1), hn::Zero(d));
  const Vector l2 = stretch.scalar(2);
  update<variables>(stretch, hn::Zero(d), [&](Vector gradient, Vector* values) GRAPHMILL_LOOP_BODY {
    Vector& squares = values[variables - 1];
    if (IsAdaptive) squares = hn::MulAdd(gradient, gradient, squares);
    const Vector rate = IsAdaptive ? hn::Div(given_rate, hn::Sqrt(squares)) : given_rate;
    values[0] = hn::Div(shrunk(hn::NegMulAdd(rate, gradient, values[0]), hn::Mul(rate, l1)),
                        hn::MulAdd(rate, l2, hn::Set(d, 1)));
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
    case OptimiserRule::amsgrad:
      return apply_adam<true>(stretch);
    case OptimiserRule::ada_max:
      return apply_ada_max(stretch);
    case OptimiserRule::adadelta:
      return apply_adadelta(stretch);
    case OptimiserRule::ftrl:
      return apply_ftrl(stretch, false);
    case OptimiserRule::scaled_ftrl:
      return apply_ftrl(stretch, true);
    case OptimiserRule::proximal_descent:
      return apply_proximal<false>(stretch);
    case OptimiserRule::proximal_adagrad:
      return apply_proximal<true>(stretch);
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
