#include "engines/vector/pooling/pooling_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/pooling/pooling_loops.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/typed-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

using namespace typed;

// One window, from the first channel on.
struct Taps {
  std::span<const int64_t> lines;
  int64_t corner;
  int64_t per_line;
  int64_t step;

  template <typename Body>
  HWY_INLINE void for_each(const Body& body) const {
    for (const int64_t line : lines) {
      for (int64_t tap = 0; tap < per_line; ++tap) body(line + corner + tap * step);
    }
  }
};

// Calls body(taps, divisor, offset of the pooled pixel) for each window.
template <typename Body>
HWY_INLINE void for_each_window(const PooledLine& line, const Body& body) {
  const std::span<const int64_t> starts = line.lines.starts();
  const auto counted_lines = static_cast<float>(line.lines.counted());
  for (int64_t position = line.first_position; position < line.end_position; ++position) {
    const Reach reach = line.axis.reach(position, line.count_padding);
    body(Taps{starts, reach.first * line.pixel_size, reach.taps, line.axis.window.dilation * line.pixel_size},
         counted_lines * static_cast<float>(reach.counted_taps), position * line.pixel_size);
  }
}

// Takes `Vectors` neighbouring vectors of each pixel, each `width` floats wide.
template <typename Fold, int Vectors>
HWY_INLINE void pool_strip(const Taps& taps, const float* image, int64_t width, float start, float divisor,
                           float* target) {
  constexpr bool averages = std::is_same_v<Fold, Sum>;
  const Floats d;
  Vector totals[Vectors];
  Vector earlier[Vectors];
  HWY_UNROLL(4)
  for (int part = 0; part < Vectors; ++part) totals[part] = earlier[part] = hn::Set(d, start);
  for (const int64_t line : taps.lines) {
    const float* pixel = image + line + taps.corner;
    for (int64_t tap = 0; tap < taps.per_line; ++tap) {
      HWY_UNROLL(4)
      for (int part = 0; part < Vectors; ++part)
        totals[part] = Fold::combine(totals[part], load(d, pixel + tap * taps.step + part * lanes, width));
    }
    // Each line is summed apart, which keeps the error of a large window small.
    HWY_UNROLL(4)
    for (int part = 0; averages && part < Vectors; ++part) {
      earlier[part] = hn::Add(earlier[part], totals[part]);
      totals[part] = hn::Zero(d);
    }
  }
  HWY_UNROLL(4)
  for (int part = 0; part < Vectors; ++part)
    store(averages ? hn::Div(earlier[part], hn::Set(d, divisor)) : totals[part], d, target + part * lanes,
          width);
}

template <typename Fold>
void pool_windows(const PooledLine line, const float* image, float* pooled) {
  const float start = std::is_same_v<Fold, Sum> ? 0 : line.floor;
  for_each_window(line, [&](const Taps& taps, float divisor, int64_t pixel) GRAPHMILL_LOOP_BODY {
    int64_t done = 0;
    for (; done + 4 * lanes <= line.channels; done += 4 * lanes)
      pool_strip<Fold, 4>(taps, image + done, lanes, start, divisor, pooled + pixel + done);
    if (done + 2 * lanes <= line.channels) {
      pool_strip<Fold, 2>(taps, image + done, lanes, start, divisor, pooled + pixel + done);
      done += 2 * lanes;
    }
    for_each_vector(line.channels - done, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
      pool_strip<Fold, 1>(taps, image + done + index, width, start, divisor, pooled + pixel + done + index);
    });
  });
}

void pool_each_window(const PooledLine& line, const float* image, float* pooled) {
  if (line.kind == PoolKind::average) return pool_windows<Sum>(line, image, pooled);
  if (line.kind == PoolKind::maximum) return pool_windows<Largest>(line, image, pooled);
  pool_windows<LargestNumber>(line, image, pooled);
}

template <typename Fold>
void spread_windows(const PooledLine line, const float* image, const float* gradients, float* target) {
  const Floats d;
  for_each_window(line, [&](const Taps& taps, float divisor, int64_t pixel) GRAPHMILL_LOOP_BODY {
    for_each_vector(line.channels, [&](int64_t channel, int64_t width) GRAPHMILL_LOOP_BODY {
      const auto add = [&](int64_t at, Vector share) GRAPHMILL_LOOP_BODY {
        store(hn::Add(load(d, target + channel + at, width), share), d, target + channel + at, width);
      };
      Vector unclaimed = load(d, gradients + pixel + channel, width);
      if constexpr (std::is_same_v<Fold, Sum>) {
        const Vector share = hn::Div(unclaimed, hn::Set(d, divisor));
        taps.for_each([&](int64_t at) GRAPHMILL_LOOP_BODY { add(at, share); });
      } else {
        const Vector floor = hn::Set(d, line.floor);
        Vector largest = floor;
        taps.for_each([&](int64_t at) GRAPHMILL_LOOP_BODY {
          largest = Fold::combine(largest, load(d, image + channel + at, width));
        });
        const auto has_none = hn::Eq(largest, floor);
        taps.for_each([&](int64_t at) GRAPHMILL_LOOP_BODY {
          const Vector value = load(d, image + channel + at, width);
          const auto wins =
              hn::Or(hn::Eq(value, largest), std::is_same_v<Fold, Largest> ? hn::IsNaN(value) : has_none);
          add(at, hn::IfThenElseZero(wins, unclaimed));
          unclaimed = hn::IfThenZeroElse(wins, unclaimed);
        });
      }
    });
  });
}

void spread_each_window(const PooledLine& line, const float* image, const float* gradients, float* target) {
  if (line.kind == PoolKind::average) return spread_windows<Sum>(line, image, gradients, target);
  if (line.kind == PoolKind::maximum) return spread_windows<Largest>(line, image, gradients, target);
  spread_windows<LargestNumber>(line, image, gradients, target);
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(pool_each_window);
HWY_EXPORT(spread_each_window);

void pool_line(const PooledLine& line, const float* image, float* pooled) {
  HWY_DYNAMIC_DISPATCH(pool_each_window)(line, image, pooled);
}

void spread_gradients(const PooledLine& line, const float* image, const float* gradients, float* target) {
  HWY_DYNAMIC_DISPATCH(spread_each_window)(line, image, gradients, target);
}

}  // namespace graphmill::vector
#endif
