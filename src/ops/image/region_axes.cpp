#include "ops/image/region_axes.h"

#include "ops/common/size_rules.h"

namespace graphmill {
namespace {

// Bounds the work that one bad coordinate can cause.
constexpr double max_samples = 1 << 12;

// Where a region starts and ends, in pixels.
template <typename T>
std::pair<T, T> extent_of(const KernelContext& context, const RegionBins& bins, int64_t region, int axis) {
  const auto start = static_cast<T>(context.input(1).double_at((4 * region) + 1 - axis)) * bins.scale;
  const auto end = static_cast<T>(context.input(1).double_at((4 * region) + 3 - axis)) * bins.scale;
  if (!(std::abs(start) < longest_axis && std::abs(end) < longest_axis))
    fail(ErrorKind::bad_input, "a region cannot reach from {} to {}", start, end);
  return {start, end};
}

int64_t image_side(const KernelContext& context, const RegionBins& bins, int axis) {
  return context.input(0).shape[(bins.channels_last ? 1 : 2) + axis];
}

}  // namespace

int64_t image_of_region(const KernelContext& context, int64_t region, int64_t images) {
  const int64_t image = context.input(2).integer_at(region);
  if (image < 0 || image >= images)
    fail(ErrorKind::bad_input, "region {} lies in image {} of {}", region, image, images);
  return image;
}

template <typename T>
AlignedAxis<T>::AlignedAxis(const KernelContext& context, int64_t region, int axis) {
  const auto& attributes = context.attributes<AlignRegionsAttributes>();
  const auto [start, end] = extent_of<T>(context, attributes.bins, region, axis);
  size_ = image_side(context, attributes.bins, axis);
  start_ = attributes.half_pixel ? start - T(0.5) : start;
  bin_size_ =
      (attributes.half_pixel ? end - start : std::max<T>(end - start, 1)) / attributes.bins.sizes[axis];
  samples_ = attributes.samples > 0 ? attributes.samples : std::ceil(bin_size_);
  if (samples_ > max_samples) fail(ErrorKind::limit, "a bin cannot have {} samples on an axis", samples_);
  share_ = attributes.takes_max ? 1 : 1.0 / samples_;
}

template <typename T>
PooledAxis<T>::PooledAxis(const KernelContext& context, int64_t region, int axis) {
  const auto& bins = context.attributes<RegionBins>();
  const auto [start, end] = extent_of<T>(context, bins, region, axis);
  size_ = image_side(context, bins, axis);
  start_ = std::round(start);
  bin_size_ = std::max<T>(std::round(end) - start_ + 1, 1) / bins.sizes[axis];
  for (int64_t bin = 0; bin < bins.sizes[axis]; ++bin) {
    const auto [first, after] = span(bin);
    taps_ = std::max(taps_, after - first);
  }
}

template class AlignedAxis<float>;
template class AlignedAxis<double>;
template class PooledAxis<float>;
template class PooledAxis<double>;

CroppedAxis::CroppedAxis(const KernelContext& context, int64_t region, int axis, const Shape& images,
                         const Shape& crops)
    : is_nearest_(context.attributes<CropAndResizeAttributes>().nearest), last_(images[1 + axis] - 1) {
  const float begin = context.input(1).as<float>()[(4 * region) + axis];
  const float end = context.input(1).as<float>()[(4 * region) + 2 + axis];
  if (!std::isfinite(begin) || !std::isfinite(end)) fail(ErrorKind::bad_input, "a box is not finite");
  const auto last = static_cast<float>(last_);
  const int64_t gaps = crops[1 + axis] - 1;
  start_ = gaps > 0 ? begin * last : 0.5F * (begin + end) * last;
  step_ = gaps > 0 ? (end - begin) * last / gaps : 0;
}

}  // namespace graphmill
