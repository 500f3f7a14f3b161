#include "engines/vector/convolution/outliers.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "engines/vector/convolution/winograd_transforms.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/convolution/outliers.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

// Of `count` vectors that are `stride` apart. Two chains hide half of the latency.
HWY_INLINE Vector sum_squares(const float* values, int64_t count, int64_t stride) {
  const Floats d;
  Vector sum = hn::Zero(d);
  Vector other = hn::Zero(d);
  for (int64_t index = 0; index < count; ++index) {
    const Vector value = hn::LoadU(d, values + index * stride);
    other = std::exchange(sum, hn::MulAdd(value, value, other));
  }
  return hn::Add(sum, other);
}

// A tap is an outlier where its squares dwarf the other taps', both in its own filter and in the average one.
// Its rounding error would then swamp the outputs in which it meets zeros.
void weigh_each_channel(const PackedMatrix& filters, int64_t taps, int64_t channels, float* importance) {
  constexpr float largest_ratio = 0x1p14F;
  const Floats d;
  std::fill_n(importance, round_up(channels, lanes), 0.0F);
  Vector all_others = hn::Zero(d);
  Vector largest_excess = hn::Zero(d);
  for (int64_t first = 0; first < filters.columns; first += lanes) {
    const int64_t panel = first / filters.product.panel_width;
    const int64_t width = filters.padded_width(panel);
    const float* weights = filters.panel_data(panel) + (first - filters.first_column(panel));
    Vector total = hn::Zero(d);
    Vector largest = hn::Zero(d);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const Vector squares = sum_squares(weights + tap * channels * width, channels, width);
      total = hn::Add(total, squares);
      largest = hn::Max(largest, squares);
    }
    const Vector others = hn::Sub(total, largest);
    all_others = hn::Add(all_others, others);
    largest_excess = hn::Max(largest_excess, hn::Sub(hn::Div(largest, hn::Set(d, largest_ratio)), others));
    const Vector factor =
        hn::Div(hn::Set(d, 1), at_least(total, hn::Set(d, std::numeric_limits<float>::min())));
    for (int64_t channel = 0; channel < channels; ++channel) {
      const Vector squares = sum_squares(weights + channel * width, taps, channels * width);
      importance[channel] += SumFold::across(hn::Mul(squares, factor));
    }
  }
  const float average_others = SumFold::across(all_others) / static_cast<float>(filters.columns);
  if (!std::isfinite(average_others) || largest_lane(largest_excess) > average_others)
    std::fill_n(importance, channels, std::numeric_limits<float>::quiet_NaN());
}

void measure_energies(const float* const* pixels, std::span<const float> importance,
                      std::span<float> energies) {
  const Floats d;
  for (float& energy : energies) {
    const float* pixel = *pixels++;
    Vector sum = hn::Zero(d);
    for_each_vector(std::ssize(importance), [&](int64_t channel, int64_t width) GRAPHMILL_LOOP_BODY {
      const Vector value = load_up_to(d, pixel + channel, width);
      sum = hn::MulAdd(hn::Mul(value, value), hn::LoadU(d, importance.data() + channel), sum);
    });
    energy = SumFold::across(sum);
  }
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(weigh_each_channel);
HWY_EXPORT(measure_energies);

void weigh_channels(const PackedMatrix& filters, int64_t taps, int64_t channels, float* importance) {
  HWY_DYNAMIC_DISPATCH(weigh_each_channel)(filters, taps, channels, importance);
}

void TileEnergies::add(const float* const* pixels, const TileAxis& down, const TileAxis& across,
                       std::span<const float> importance) {
  std::array<float, std::tuple_size_v<WinogradPatch>> storage;
  const std::span energies = std::span(storage).first(down.pixels * across.pixels);
  HWY_DYNAMIC_DISPATCH(measure_energies)(pixels, importance, energies);
  const float whole = std::accumulate(energies.begin(), energies.end(), 0.0F);
  whole_ += whole;
  without_largest_ += whole - std::ranges::max(energies);
  outputs_ = down.outputs * across.outputs;
  for (int64_t top = 0; top < down.outputs; ++top) {
    for (int64_t left = 0; left < across.outputs; ++left) {
      for (int64_t row = top; row < top + down.taps; ++row) {
        const std::span taps = energies.subspan(row * across.pixels + left, across.taps);
        windows_[top * across.outputs + left] += std::accumulate(taps.begin(), taps.end(), 0.0F);
      }
    }
  }
}

bool TileEnergies::has_outlier() const {
  const auto is_fair = [&](float part) { return is_fair_share(part, whole_); };
  // A pixel that every window holds still spoils the outputs that give it little weight.
  return !is_fair(without_largest_) || !std::ranges::all_of(std::span(windows_).first(outputs_), is_fair);
}

}  // namespace graphmill::vector
#endif
