#include "engines/vector/vision/sampling_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/vision/sampling_loops.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

using PixelTag = hn::RebindToSigned<Floats>;

// Exact, as the plain kernel is: no result has more digits than the position.
HWY_INLINE Vector padded_position(const GridSampleAttributes& attributes, Vector position, float size) {
  const Floats d;
  if (attributes.padding == GridPadding::zeros) return position;
  if (attributes.padding == GridPadding::reflection && size > 1) {
    const float low = attributes.align_corners ? 0 : -0.5F;
    const float high = size - 1 - low;
    const Vector period = hn::Set(d, 2 * (high - low));
    position = hn::NegMulAdd(round_to_even(d, hn::Div(position, period)), period, position);
    position = hn::Max(position, hn::Sub(hn::Set(d, 2 * low), position));
    position = hn::Min(position, hn::Sub(hn::Set(d, 2 * high), position));
  }
  return clip(d, position, 0.0F, size - 1);
}

bool find_each_grid_tap(const GridSampleAttributes& attributes, const float* positions, const float* origins,
                        int points, int64_t pixels, BlockTap* taps) {
  const Floats d;
  const auto size = static_cast<float>(pixels);
  const Vector one = hn::Set(d, 1);
  const Vector none = hn::Set(d, no_pixel);
  bool are_near = true;
  for (int point = 0; point < points; point += lanes) {
    const auto put = [&](int tap, Vector pixel, Vector weight) GRAPHMILL_LOOP_BODY {
      if (origins != nullptr) pixel = hn::Add(pixel, load_up_to(d, origins + point, points - point));
      const auto is_inside = hn::And(hn::Ge(pixel, hn::Zero(d)), hn::Lt(pixel, hn::Set(d, size)));
      hn::Store(hn::ConvertTo(PixelTag(), hn::IfThenElse(is_inside, pixel, none)), PixelTag(),
                taps[tap].pixels + point);
      hn::Store(weight, d, taps[tap].weights + point);
    };
    Vector position = load_up_to(d, positions + point, points - point);
    const auto is_near = hn::Lt(hn::Abs(position), hn::Set(d, farthest_position));
    are_near = are_near && hn::AllTrue(d, is_near);
    position = hn::IfThenElseZero(is_near, position);
    if (attributes.interpolation != Interpolation::cubic)
      position = padded_position(attributes, position, size);
    const Vector below = hn::Floor(position);
    const Vector fraction = hn::Sub(position, below);
    if (attributes.interpolation == Interpolation::nearest) {
      put(0, round_to_even(d, position), one);
    } else if (attributes.interpolation == Interpolation::linear) {
      put(0, below, hn::Sub(hn::Add(below, one), position));
      put(1, hn::IfThenElse(hn::Gt(position, below), hn::Add(below, one), hn::Set(d, -infinity)), fraction);
    } else {
      for (int tap = 0; tap < 4; ++tap) {
        // cubic_weight(-0.75, distance) in factors, which keep the small weights accurate.
        const Vector near = tap < 2 ? fraction : hn::Sub(one, fraction);
        const Vector far = tap < 2 ? hn::Sub(one, fraction) : fraction;
        const Vector weight = tap == 1 || tap == 2 ? polynomial(d, near, 1.0F, 1.0F, -1.25F)
                                                   : hn::Mul(hn::Set(d, -0.75F), hn::Mul(near, far));
        const Vector pixel = hn::Add(below, hn::Set(d, static_cast<float>(tap - 1)));
        put(tap, padded_position(attributes, pixel, size), hn::Mul(weight, far));
      }
    }
  }
  return are_near;
}

void combine_each_tap(const BlockTap& outer, const BlockTap& inner, int points, int64_t size,
                      BlockTap& result) {
  const Floats d;
  const PixelTag integers;
  for (int point = 0; point < points; point += lanes) {
    const auto first = hn::Load(integers, outer.pixels + point);
    const auto second = hn::Load(integers, inner.pixels + point);
    const auto pixels = hn::Add(hn::Mul(first, hn::Set(integers, static_cast<int32_t>(size))), second);
    hn::Store(hn::Or(pixels, hn::ShiftRight<31>(hn::Or(first, second))), integers, result.pixels + point);
    hn::Store(hn::Mul(hn::Load(d, outer.weights + point), hn::Load(d, inner.weights + point)), d,
              result.weights + point);
  }
}

template <bool TakesMax>
HWY_INLINE Vector take_in(Vector so_far, Vector weight, Vector pixel) {
  return TakesMax ? maximum(so_far, hn::Mul(weight, pixel)) : hn::MulAdd(weight, pixel, so_far);
}

// Lanes are points.
template <bool TakesMax>
HWY_INLINE void blend_planes(const Blend& blend) {
  const Floats d;
  const PixelTag integers;
  for (int64_t channel = 0; channel < blend.channels; ++channel) {
    const float* plane = blend.source + (channel * blend.source_stride);
    float* target = blend.target + (channel * blend.target_stride);
    const float* starts = blend.starts != nullptr ? blend.starts : target;
    for_each_vector(blend.points, [&](int64_t point, int64_t width) GRAPHMILL_LOOP_BODY {
      Vector result = load_up_to(d, starts + point, width);
      for (const BlockTap& tap : blend.taps) {
        const auto pixels = hn::Load(integers, tap.pixels + point);
        const auto is_there =
            hn::And(hn::FirstN(integers, width), hn::Gt(pixels, hn::Set(integers, no_pixel)));
        const Vector values = hn::GatherIndex(d, plane, hn::IfThenElseZero(is_there, pixels));
        const Vector next = take_in<TakesMax>(result, hn::Load(d, tap.weights + point), values);
        result = hn::IfThenElse(hn::RebindMask(d, is_there), next, result);
      }
      if (blend.final_factors != nullptr)
        result = hn::Mul(result, load_up_to(d, blend.final_factors + point, width));
      store_up_to(result, d, target + point, width);
    });
  }
}

// Lanes are channels. Only a lone vector may be partial.
template <bool TakesMax, int Vectors>
HWY_INLINE void blend_channels(const Blend& blend, int64_t channel, int64_t width) {
  const Floats d;
  const float* source = blend.source + channel;
  for (int point = 0; point < blend.points; ++point) {
    float* target = blend.target + (point * blend.target_stride) + channel;
    Vector results[Vectors];
    HWY_UNROLL(4)
    for (int index = 0; index < Vectors; ++index)
      results[index] = blend.starts != nullptr ? hn::Set(d, blend.starts[point])
                                               : load_up_to(d, target + (index * lanes), width);
    for (const BlockTap& tap : blend.taps) {
      if (tap.pixels[point] == no_pixel) continue;
      const float* pixel = source + (tap.pixels[point] * blend.source_stride);
      const Vector weight = hn::Set(d, tap.weights[point]);
      HWY_UNROLL(4)
      for (int index = 0; index < Vectors; ++index)
        results[index] =
            take_in<TakesMax>(results[index], weight, load_up_to(d, pixel + (index * lanes), width));
    }
    const Vector factor = hn::Set(d, blend.final_factors != nullptr ? blend.final_factors[point] : 1);
    HWY_UNROLL(4)
    for (int index = 0; index < Vectors; ++index)
      store_up_to(hn::Mul(results[index], factor), d, target + (index * lanes), width);
  }
}

template <bool TakesMax>
void blend_in_layout(const Blend blend) {
  if (!blend.channels_last) return blend_planes<TakesMax>(blend);
  int64_t channel = 0;
  for (; channel + (4 * lanes) <= blend.channels; channel += 4 * lanes)
    blend_channels<TakesMax, 4>(blend, channel, lanes);
  for (; channel < blend.channels; channel += lanes)
    blend_channels<TakesMax, 1>(blend, channel, blend.channels - channel);
}

void blend_each_point(const Blend& blend) {
  (blend.takes_max ? blend_in_layout<true> : blend_in_layout<false>)(blend);
}

void spread_each_pixel(const float* source, int points, int64_t channels, std::span<const BlockTap> taps,
                       float factor, float* row) {
  const Floats d;
  for (int point = 0; point < points; ++point, source += channels) {
    for (const BlockTap& tap : taps) {
      if (tap.pixels[point] == no_pixel) continue;
      float* target = row + (tap.pixels[point] * channels);
      const float share = factor * tap.weights[point];
      // A partial store would hold up the load of the next pixel.
      if (2 * channels < lanes) {
        for (int64_t index = 0; index < channels; ++index) target[index] += share * source[index];
        continue;
      }
      const Vector weight = hn::Set(d, share);
      for_each_vector(channels, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
        const Vector sum =
            hn::MulAdd(weight, load_up_to(d, source + index, width), load_up_to(d, target + index, width));
        store_up_to(sum, d, target + index, width);
      });
    }
  }
}

void add_each_row(const LatticeSum sum) {
  const Floats d;
  for (int64_t row = 0; row < sum.rows; ++row) {
    const float* source = sum.source + (row * sum.source_stride);
    float* target = sum.target + (row * sum.target_stride);
    if (sum.step != 1 || sum.columns < lanes) {
      for (int64_t index = 0; index < sum.columns; ++index) target[index * sum.step] += source[index];
    } else {
      // The last vector overlaps the one before. A partial one would reach into the next row, and delay its
      // loads.
      const int64_t last = sum.columns - lanes;
      const Vector end = hn::Add(hn::LoadU(d, target + last), hn::LoadU(d, source + last));
      for (int64_t index = 0; index < last; index += lanes)
        hn::StoreU(hn::Add(hn::LoadU(d, target + index), hn::LoadU(d, source + index)), d, target + index);
      hn::StoreU(end, d, target + last);
    }
  }
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(find_each_grid_tap);
HWY_EXPORT(combine_each_tap);
HWY_EXPORT(blend_each_point);
HWY_EXPORT(spread_each_pixel);
HWY_EXPORT(add_each_row);

bool find_grid_taps(const GridSampleAttributes& attributes, const float* positions, const float* origins,
                    int points, int64_t size, BlockTap* taps) {
  return HWY_DYNAMIC_DISPATCH(find_each_grid_tap)(attributes, positions, origins, points, size, taps);
}

void combine_taps(const BlockTap& outer, const BlockTap& inner, int points, int64_t size, BlockTap& result) {
  HWY_DYNAMIC_DISPATCH(combine_each_tap)(outer, inner, points, size, result);
}

void blend_taps(const Blend& blend) {
  HWY_DYNAMIC_DISPATCH(blend_each_point)(blend);
}

void spread_pixels(const float* source, int points, int64_t channels, std::span<const BlockTap> taps,
                   float factor, float* row) {
  HWY_DYNAMIC_DISPATCH(spread_each_pixel)(source, points, channels, taps, factor, row);
}

void add_to_lattice(const LatticeSum& sum) {
  HWY_DYNAMIC_DISPATCH(add_each_row)(sum);
}

}  // namespace graphmill::vector
#endif
