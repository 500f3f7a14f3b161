#include "engines/vector/elementwise_loops.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/elementwise_loops.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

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

HWY_INLINE Vector power_half(Floats d, Vector x) {
  return hn::Abs(hn::IfThenElse(hn::Eq(x, hn::Set(d, -infinity)), x, hn::Sqrt(x)));
}

template <UnaryFunction Function>
HWY_INLINE Vector compute(Floats d, Vector x) {
  switch (Function) {
    case UnaryFunction::neg:
      return hn::Neg(x);
    case UnaryFunction::abs:
      return hn::Abs(x);
    // Highway's baseline loses the sign of a zero result.
    case UnaryFunction::floor:
      return hn::CopySign(hn::Floor(x), x);
    case UnaryFunction::ceil:
      return hn::CopySign(hn::Ceil(x), x);
    case UnaryFunction::round:
      return round_to_even(d, x);
    case UnaryFunction::reciprocal:
      return hn::Div(hn::Set(d, 1), x);
    case UnaryFunction::sqrt:
      return hn::Sqrt(x);
    case UnaryFunction::exp:
      return exp(d, x);
    case UnaryFunction::log:
      return log(d, x);
    case UnaryFunction::erf:
      return erf(d, x);
    case UnaryFunction::softplus:
      return softplus(d, x);
    case UnaryFunction::is_nan:
      return hn::IfThenElseZero(hn::IsNaN(x), hn::Set(d, 1));
    case UnaryFunction::square:
      return hn::Mul(x, x);
    case UnaryFunction::cube:
      return hn::Mul(hn::Mul(x, x), x);
    case UnaryFunction::power_half:
      return power_half(d, x);
  }
}

template <BinaryFunction Function>
HWY_INLINE Vector compute(Floats d, Vector left, Vector right) {
  switch (Function) {
    case BinaryFunction::add:
      return hn::Add(left, right);
    case BinaryFunction::sub:
      return hn::Sub(left, right);
    case BinaryFunction::mul:
      return hn::Mul(left, right);
    case BinaryFunction::div:
      return hn::Div(left, right);
    case BinaryFunction::max:
      return maximum(left, right);
    case BinaryFunction::min:
      return minimum(left, right);
    case BinaryFunction::equal:
      return hn::IfThenElseZero(hn::Eq(left, right), hn::Set(d, 1));
    case BinaryFunction::less:
      return hn::IfThenElseZero(hn::Lt(left, right), hn::Set(d, 1));
    case BinaryFunction::less_or_equal:
      return hn::IfThenElseZero(hn::Le(left, right), hn::Set(d, 1));
    case BinaryFunction::prelu:
      return hn::IfThenElse(hn::Lt(left, hn::Zero(d)), hn::Mul(left, right), left);
  }
}

template <UnaryFunction Function>
void unary_loop(const float* source, float* target, int64_t count) {
  map_floats(source, target, count,
             [](Floats d, Vector x) GRAPHMILL_LOOP_BODY { return compute<Function>(d, x); });
}

template <BinaryFunction Function>
void binary_loop(const Runs& runs, float* target, int64_t count) {
  const Floats d;
  float spread[2][lanes];
  const RunReader left(runs[0], spread[0]);
  const RunReader right(runs[1], spread[1]);
  for_each_vector(count, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    store_up_to(compute<Function>(d, left.load(index, width), right.load(index, width)), d, target + index,
                width);
  });
}

// The loops for the values of an enumeration, in order.
template <size_t... Values>
constexpr auto unary_loops(std::index_sequence<Values...> /*values*/) {
  return std::array{&unary_loop<static_cast<UnaryFunction>(Values)>...};
}

template <size_t... Values>
constexpr auto binary_loops(std::index_sequence<Values...> /*values*/) {
  return std::array{&binary_loop<static_cast<BinaryFunction>(Values)>...};
}

void apply_unary(UnaryFunction function, const float* source, float* target, int64_t count) {
  static constexpr auto loops = unary_loops(std::make_index_sequence<unary_function_count>());
  loops[static_cast<size_t>(function)](source, target, count);
}

void apply_binary(BinaryFunction function, const Runs& runs, float* target, int64_t count) {
  static constexpr auto loops = binary_loops(std::make_index_sequence<binary_function_count>());
  loops[static_cast<size_t>(function)](runs, target, count);
}

void choose_floats(const Runs& runs, float* target, int64_t count) {
  const Floats d;
  const hn::RebindToSigned<Floats> integers;
  const hn::Rebind<std::uint8_t, Floats> bytes;
  const auto* conditions = static_cast<const std::uint8_t*>(runs[0].data);
  const bool condition_repeats = runs[0].repeats;
  float spread[2][lanes];
  const RunReader if_true(runs[1], spread[0]);
  const RunReader if_false(runs[2], spread[1]);
  for_each_vector(count, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    std::uint8_t flags[lanes] = {};
    if (condition_repeats) {
      std::memset(flags, *conditions, lanes);
    } else {
      std::memcpy(flags, conditions + index, width);
    }
    const auto holds = hn::Gt(hn::PromoteTo(integers, hn::LoadU(bytes, flags)), hn::Zero(integers));
    const Vector chosen =
        hn::IfThenElse(hn::RebindMask(d, holds), if_true.load(index, width), if_false.load(index, width));
    store_up_to(chosen, d, target + index, width);
  });
}

void choose_unless_zero(const Runs& runs, float* target, int64_t count) {
  const Floats d;
  float spread[3][lanes];
  const RunReader conditions(runs[0], spread[0]);
  const RunReader if_true(runs[1], spread[1]);
  const RunReader if_false(runs[2], spread[2]);
  for_each_vector(count, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    const auto fails = hn::Eq(conditions.load(index, width), hn::Zero(d));
    const Vector chosen = hn::IfThenElse(fails, if_false.load(index, width), if_true.load(index, width));
    store_up_to(chosen, d, target + index, width);
  });
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(activate_floats);
HWY_EXPORT(apply_unary);
HWY_EXPORT(apply_binary);
HWY_EXPORT(choose_floats);
HWY_EXPORT(choose_unless_zero);

void apply(const Activation& activation, const float* source, float* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(activate_floats)(source, target, count, activation);
}

void apply(UnaryFunction function, const float* source, float* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(apply_unary)(function, source, target, count);
}

void apply(BinaryFunction function, const Runs& runs, float* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(apply_binary)(function, runs, target, count);
}

void choose(const Runs& runs, float* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(choose_floats)(runs, target, count);
}

void choose_by_floats(const Runs& runs, float* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(choose_unless_zero)(runs, target, count);
}

}  // namespace graphmill::vector
#endif
