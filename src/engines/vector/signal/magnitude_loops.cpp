#include "engines/vector/signal/magnitude_loops.h"

#include "ops/signal/complex.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/signal/magnitude_loops.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

void compute_magnitudes(const float* pairs, int64_t count, float* target) {
  const hn::ScalableTag<double> wide;
  const hn::Rebind<float, decltype(wide)> narrow;
  constexpr int64_t step = hn::MaxLanes(wide);
  // Where Highway emulates vectors, it narrows an infinity to the largest float.
  constexpr bool has_vectors = HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128;
  int64_t index = 0;
  for (; has_vectors && index + step <= count; index += step) {
    auto real = hn::Zero(narrow);
    auto imaginary = hn::Zero(narrow);
    hn::LoadInterleaved2(narrow, pairs + 2 * index, real, imaginary);
    const auto x = hn::PromoteTo(wide, real);
    const auto y = hn::PromoteTo(wide, imaginary);
    hn::StoreU(hn::DemoteTo(narrow, hn::Sqrt(hn::MulAdd(x, x, hn::Mul(y, y)))), narrow, target + index);
  }
  for (; index < count; ++index) target[index] = magnitude_of(pairs[2 * index], pairs[2 * index + 1]);
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(compute_magnitudes);

void magnitudes(const float* pairs, int64_t count, float* target) {
  HWY_DYNAMIC_DISPATCH(compute_magnitudes)(pairs, count, target);
}

}  // namespace graphmill::vector
#endif
