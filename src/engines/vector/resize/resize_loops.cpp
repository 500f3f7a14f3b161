#include "engines/vector/resize/resize_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/resize/resize_loops.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/typed-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

using Integers = hn::RebindToSigned<Floats>;

// run_at(index) gives one of the runs, of which there is at least one.
template <typename RunAt>
HWY_INLINE void blend(int runs, const RunAt& run_at, float* target, int64_t count) {
  const Floats d;
  const WeightedRun first = run_at(0);
  if (runs == 2) {
    const WeightedRun second = run_at(1);
    for_each_vector(count, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
      const Vector sum = hn::Mul(hn::Set(d, first.weight), load_up_to(d, first.source + index, width));
      store_up_to(hn::MulAdd(hn::Set(d, second.weight), load_up_to(d, second.source + index, width), sum), d,
                  target + index, width);
    });
    return;
  }
  for_each_vector(count, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    Vector sum = hn::Mul(hn::Set(d, first.weight), load_up_to(d, first.source + index, width));
    for (int run = 1; run < runs; ++run) {
      const WeightedRun next = run_at(run);
      sum = hn::MulAdd(hn::Set(d, next.weight), load_up_to(d, next.source + index, width), sum);
    }
    store_up_to(sum, d, target + index, width);
  });
}

void blend_each_run(const WeightedRun* runs, int run_count, float* target, int64_t count) {
  blend(run_count, [=](int run) GRAPHMILL_LOOP_BODY { return runs[run]; }, target, count);
}

void blend_each_pixel(const float* source, const AxisTaps& given, int64_t channels, float* target) {
  const AxisTaps taps = given;
  for (int64_t pixel = 0; pixel < taps.positions; ++pixel) {
    const auto run_at = [&](int tap) GRAPHMILL_LOOP_BODY {
      const int64_t entry = pixel * taps.pitch + tap;
      return WeightedRun{source + taps.sources[entry] * channels, taps.weights[entry]};
    };
    blend(taps.counts[pixel], run_at, target + pixel * channels, channels);
  }
}

constexpr int widest_window = 4;

void find_each_window(LaneTaps& taps) {
  const Integers d;
  const int64_t entries = taps.taps * taps.pitch;
  if (lanes == 1) return;
  int64_t widest = 0;
  for (int64_t entry = 0; entry < entries; entry += lanes) {
    const auto offsets = hn::LoadU(d, taps.offsets + entry);
    taps.windows[entry / lanes] = typed::across<typed::Smallest>(d, offsets);
    widest =
        std::max<int64_t>(widest, typed::across<typed::Largest>(d, offsets) - taps.windows[entry / lanes]);
  }
  const int64_t vectors = widest / lanes + 1;
  if (vectors > widest_window || (vectors > 1 && vectors * lanes > taps.input_floats)) return;
  taps.window_vectors = static_cast<int>(vectors);
  const auto last_start = static_cast<int32_t>(std::max<int64_t>(0, taps.input_floats - vectors * lanes));
  for (int64_t entry = 0; entry < entries; entry += lanes) {
    int32_t& start = taps.windows[entry / lanes];
    start = std::min(start, last_start);
    hn::StoreU(hn::Sub(hn::LoadU(d, taps.offsets + entry), hn::Set(d, start)), d, taps.offsets + entry);
  }
}

template <int Vectors>
HWY_INLINE Vector read_lanes(const float* source, const LaneTaps& taps, int64_t entry) {
  const Floats d;
  const Integers integers;
  const auto offsets = hn::LoadU(integers, taps.offsets + entry);
  if constexpr (Vectors == 0 || lanes == 1) {
    return hn::GatherIndex(d, source, offsets);
  } else {
    const float* window = source + taps.windows[static_cast<size_t>(entry) / lanes];
    const auto places = hn::IndicesFromVec(d, hn::And(offsets, hn::Set(integers, lanes - 1)));
    Vector values =
        hn::TableLookupLanes(load_up_to(d, window, Vectors == 1 ? taps.input_floats : lanes), places);
    HWY_UNROLL(3)
    for (int part = 1; part < Vectors; ++part) {
      const auto is_earlier = hn::RebindMask(d, hn::Lt(offsets, hn::Set(integers, part * lanes)));
      values = hn::IfThenElse(is_earlier, values,
                              hn::TableLookupLanes(hn::LoadU(d, window + part * lanes), places));
    }
    return values;
  }
}

template <int Vectors>
HWY_INLINE void blend_row(const float* source, const LaneTaps& taps, float* target) {
  const Floats d;
  const Integers integers;
  for_each_vector(taps.output_floats, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    Vector sum = read_lanes<Vectors>(source, taps, index);
    if (taps.weights != nullptr) sum = hn::Mul(sum, hn::LoadU(d, taps.weights + index));
    for (int64_t tap = 1, entry = index + taps.pitch; tap < taps.taps; ++tap, entry += taps.pitch) {
      const Vector weight = hn::LoadU(d, taps.weights + entry);
      const auto is_no_tap = hn::Eq(hn::BitCast(integers, weight), hn::BitCast(integers, hn::Set(d, no_tap)));
      sum = hn::IfThenElse(hn::RebindMask(d, is_no_tap), sum,
                           hn::MulAdd(weight, read_lanes<Vectors>(source, taps, entry), sum));
    }
    store_up_to(sum, d, target + index, width);
  });
}

template <int Vectors>
void blend_lanes_from(std::span<const void* const> sources, const LaneTaps& given, float* target) {
  const LaneTaps taps = given;
  for (const void* source : sources) {
    if (source != nullptr) blend_row<Vectors>(static_cast<const float*>(source), taps, target);
    target += taps.output_floats;
  }
}

void blend_each_lane(std::span<const void* const> sources, const LaneTaps& taps, float* target) {
  constexpr decltype(&blend_lanes_from<0>) loops[widest_window + 1] = {
      blend_lanes_from<0>, blend_lanes_from<1>, blend_lanes_from<2>, blend_lanes_from<3>,
      blend_lanes_from<4>};
  loops[taps.window_vectors](sources, taps, target);
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(blend_each_run);
HWY_EXPORT(blend_each_pixel);
HWY_EXPORT(find_each_window);
HWY_EXPORT(blend_each_lane);

void blend_runs(const WeightedRun* runs, int run_count, float* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(blend_each_run)(runs, run_count, target, count);
}

void blend_pixels(const float* source, const AxisTaps& taps, int64_t channels, float* target) {
  HWY_DYNAMIC_DISPATCH(blend_each_pixel)(source, taps, channels, target);
}

void find_windows(LaneTaps& taps) {
  HWY_DYNAMIC_DISPATCH(find_each_window)(taps);
}

void blend_lanes(std::span<const void* const> sources, const LaneTaps& taps, float* target) {
  HWY_DYNAMIC_DISPATCH(blend_each_lane)(sources, taps, target);
}

}  // namespace graphmill::vector
#endif
