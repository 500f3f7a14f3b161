// Which pixels the bins of one region read along its height (axis 0) or its width (1). Each class checks the
// region when it is made. A bin has taps() terms, of which some or all may be absent, but the first only if
// all.
#pragma once

#include <algorithm>
#include <cmath>

#include "ir/kernel_context.h"
#include "ops/image/detection.h"
#include "ops/image/image.h"
#include "ops/image/resize.h"

namespace graphmill {

constexpr ResizeTerm absent_term = {.offset = -1, .weight = 0};

// From input 2, which must name one of so many images.
int64_t image_of_region(const KernelContext& context, int64_t region, int64_t images);

// Of AlignRegions. For a mean, the weights are already divided by the number of samples.
template <typename T>
class AlignedAxis {
 public:
  AlignedAxis(const KernelContext& context, int64_t region, int axis);

  int64_t taps() const { return size_ > 0 && samples_ > 0 ? 2 * static_cast<int64_t>(samples_) : 0; }
  ResizeTerm term(int64_t bin, int64_t tap) const {
    const int64_t sample = tap / 2;
    const T position = start_ + (bin * bin_size_) + ((sample + T(0.5)) * bin_size_ / samples_);
    const double weight = position < -1 || position > size_ ? 0 : share_;
    const double inside = std::clamp<double>(position, 0, size_ - 1);
    const auto below = static_cast<int64_t>(inside);
    if (tap % 2 == 0) return {below, weight * (1 - (inside - below))};
    return {std::min(below + 1, size_ - 1), weight * (inside - below)};
  }

 private:
  int64_t size_;
  T start_;
  T bin_size_;
  T samples_;
  double share_;
};

// Of PoolRegions.
template <typename T>
class PooledAxis {
 public:
  PooledAxis(const KernelContext& context, int64_t region, int axis);

  // The pixels of a bin, from the first to before the second.
  std::pair<int64_t, int64_t> span(int64_t bin) const {
    const auto inside = [&](T position) {
      return std::clamp<int64_t>(static_cast<int64_t>(start_ + position), 0, size_);
    };
    return {inside(std::floor(bin * bin_size_)), inside(std::ceil((bin + 1) * bin_size_))};
  }
  int64_t taps() const { return taps_; }
  ResizeTerm term(int64_t bin, int64_t tap) const {
    const auto [first, end] = span(bin);
    return first + tap < end ? ResizeTerm{first + tap, 1} : absent_term;
  }

 private:
  int64_t size_;
  T start_;
  T bin_size_;
  int64_t taps_ = 0;
};

// Of CropAndResize and its gradient, which crop `images` to `crops`. A bin is one position.
class CroppedAxis {
 public:
  CroppedAxis(const KernelContext& context, int64_t region, int axis, const Shape& images,
              const Shape& crops);
  CroppedAxis(const KernelContext& context, int64_t region, int axis)
      : CroppedAxis(context, region, axis, context.input(0).shape, context.output().shape) {}

  int64_t taps() const { return is_nearest_ ? 1 : 2; }
  ResizeTerm term(int64_t bin, int64_t tap) const {
    const float position = start_ + (bin * step_);
    if (!(position >= 0 && position <= static_cast<float>(last_))) return absent_term;
    if (is_nearest_) return {std::min(static_cast<int64_t>(std::round(position)), last_), 1};
    const auto below = static_cast<int64_t>(position);
    const float fraction = position - static_cast<float>(below);
    if (tap == 0) return {std::min(below, last_), 1 - fraction};
    return {std::min(below + (fraction > 0 ? 1 : 0), last_), fraction};
  }

 private:
  bool is_nearest_;
  int64_t last_;
  float start_;
  float step_;
};

// Without the absent ones.
template <typename Axis>
ResizeTerms terms_of_bin(const Axis& axis, int64_t bin) {
  ResizeTerms terms;
  for (int64_t tap = 0; tap < axis.taps(); ++tap) {
    if (const ResizeTerm term = axis.term(bin, tap); term.offset >= 0) terms.push_back(term);
  }
  return terms;
}

template <typename Axis>
std::vector<ResizeTerms> terms_of_bins(const Axis& axis, int64_t count) {
  std::vector<ResizeTerms> bins(count);
  for (int64_t bin = 0; bin < count; ++bin) bins[bin] = terms_of_bin(axis, bin);
  return bins;
}

}  // namespace graphmill
