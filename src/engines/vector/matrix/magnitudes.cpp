#include "engines/vector/matrix/magnitudes.h"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/matrix/magnitudes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Comparisons, unlike arithmetic, are as fast on subnormals as on other numbers.
template <typename T>
Magnitudes scan_magnitudes(const T* values, int64_t count) {
  const hn::ScalableTag<T> d;
  constexpr int64_t width = hn::MaxLanes(d);
  auto subnormal = hn::FirstN(d, 0);
  auto huge = subnormal;
  const auto look_at = [&](const T* source) HWY_ATTR {
    const auto magnitude = hn::Abs(hn::LoadU(d, source));
    const auto is_small = hn::Lt(magnitude, hn::Set(d, std::numeric_limits<T>::min()));
    subnormal = hn::Or(subnormal, hn::And(is_small, hn::Gt(magnitude, hn::Zero(d))));
    huge = hn::Or(huge, hn::Gt(magnitude, hn::Set(d, T{0x1p32})));
  };
  int64_t index = 0;
  for (; index + width <= count; index += width) look_at(values + index);
  T rest[width] = {};
  std::copy(values + index, values + count, rest);
  look_at(rest);
  return {.has_subnormal = !hn::AllFalse(d, subnormal), .has_huge = !hn::AllFalse(d, huge)};
}

Magnitudes scan_tensor(const TensorView& tensor) {
  if (tensor.type == ElementType::float32) return scan_magnitudes(tensor.as<float>(), tensor.size());
  if (tensor.type == ElementType::float64) return scan_magnitudes(tensor.as<double>(), tensor.size());
  return {};
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(scan_tensor);

Magnitudes magnitudes_of(const TensorView& tensor) {
  return HWY_DYNAMIC_DISPATCH(scan_tensor)(tensor);
}

}  // namespace graphmill::vector
#endif
