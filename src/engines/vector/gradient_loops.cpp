#include "engines/vector/gradient_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/gradient_loops.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

void scale_by_slope(const Runs& runs, float leak, float* target, int64_t count) {
  const Floats d;
  float spread[2][lanes];
  const RunReader gradients(runs[0], spread[0]);
  const RunReader inputs(runs[1], spread[1]);
  for_each_vector(count, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    const Vector slope =
        hn::IfThenElse(hn::Gt(inputs.load(index, width), hn::Zero(d)), hn::Set(d, 1), hn::Set(d, leak));
    store_up_to(hn::Mul(gradients.load(index, width), slope), d, target + index, width);
  });
}

template <typename Body>
HWY_INLINE void for_each_point(const PointGrid& grid, int64_t start, const Body& body) {
  for (int64_t left = grid.points; left > 0; left -= grid.points_per_line, start += grid.line_stride) {
    for (int64_t point = 0; point < grid.points_per_line; ++point) body(start + point * grid.point_stride);
  }
}

template <bool skips_nan>
HWY_INLINE void route(const float* source, PointGrid grid, int64_t channels, float floor,
                      const float* gradient, float* target) {
  const Floats d;
  for_each_vector(channels, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    Vector largest = hn::Set(d, floor);
    for_each_point(grid, index, [&](int64_t at) GRAPHMILL_LOOP_BODY {
      const Vector value = load_up_to(d, source + at, width);
      largest = skips_nan ? at_least(largest, value) : maximum(largest, value);
    });
    const auto has_none = hn::Eq(largest, hn::Set(d, floor));
    Vector unclaimed = load_up_to(d, gradient + index, width);
    for_each_point(grid, index, [&](int64_t at) GRAPHMILL_LOOP_BODY {
      const Vector value = load_up_to(d, source + at, width);
      const auto wins = hn::Or(hn::Eq(value, largest), skips_nan ? has_none : hn::IsNaN(value));
      store_up_to(hn::Add(load_up_to(d, target + at, width), hn::IfThenElseZero(wins, unclaimed)), d,
                  target + at, width);
      unclaimed = hn::IfThenZeroElse(wins, unclaimed);
    });
  });
}

void route_to_maxima(const float* source, PointGrid grid, int64_t channels, std::optional<float> floor,
                     const float* gradient, float* target) {
  if (floor) {
    route<true>(source, grid, channels, *floor, gradient, target);
  } else {
    route<false>(source, grid, channels, -infinity, gradient, target);
  }
}

void share_out(PointGrid grid, int64_t channels, const float* gradient, float* target) {
  const Floats d;
  for_each_vector(channels, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    const Vector share =
        hn::Div(load_up_to(d, gradient + index, width), hn::Set(d, static_cast<float>(grid.points)));
    for_each_point(grid, index, [&](int64_t at) GRAPHMILL_LOOP_BODY {
      store_up_to(hn::Add(load_up_to(d, target + at, width), share), d, target + at, width);
    });
  });
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(scale_by_slope);
HWY_EXPORT(route_to_maxima);
HWY_EXPORT(share_out);

void relu_gradient(const Runs& runs, float leak, float* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(scale_by_slope)(runs, leak, target, count);
}

void add_to_maxima(const float* source, const PointGrid& grid, int64_t channels, std::optional<float> floor,
                   const float* gradient, float* target) {
  HWY_DYNAMIC_DISPATCH(route_to_maxima)(source, grid, channels, floor, gradient, target);
}

void add_to_all(const PointGrid& grid, int64_t channels, const float* gradient, float* target) {
  HWY_DYNAMIC_DISPATCH(share_out)(grid, channels, gradient, target);
}

}  // namespace graphmill::vector
#endif
