// The "sampling" of GridSample and DeformedPatches, whose points each have a position of their own, and the
// sum of patches.
#include <algorithm>

#include "engines/vector/loop_nest.h"
#include "engines/vector/simple_offer.h"
#include "engines/vector/vision/sampler.h"

namespace graphmill::vector {
namespace {

constexpr int max_grid_axes = 3;

// The taps of a block's points on each axis, whose products are the taps in the image.
class GridTaps {
 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init)
  GridTaps(const GridSampleAttributes& attributes, const Shape& sizes, int points)
      : attributes_(attributes), sizes_(sizes), points_(points), count_(taps_of(attributes.interpolation)) {}

  void set_axis(int axis, const float* positions, const float* origins = nullptr) {
    BlockTap* taps = taps_[axis];
    if (find_grid_taps(attributes_, positions, origins, points_, sizes_[axis], taps)) return;
    for (int point = 0; point < points_; ++point) {
      if (std::abs(positions[point]) < farthest_position) continue;
      const double origin = origins != nullptr ? origins[point] : 0;
      const ResizeTerms terms = grid_terms(attributes_, sizes_[axis], origin + positions[point]);
      for (int tap = 0; tap < count_; ++tap)
        put_term(tap < std::ssize(terms) ? terms[tap] : ResizeTerm{no_pixel, 0}, point, 1, taps[tap]);
    }
  }

  void add_to(BlockBlender& blender) const {
    for (const BlockTap& first : on_axis(0)) {
      if (sizes_.size() == 1) {
        blender.add_tap() = first;
        continue;
      }
      for (const BlockTap& second : on_axis(1)) {
        BlockTap both;
        combine_taps(first, second, points_, sizes_[1], sizes_.size() == 2 ? blender.add_tap() : both);
        if (sizes_.size() == 2) continue;
        for (const BlockTap& third : on_axis(2))
          combine_taps(both, third, points_, sizes_[2], blender.add_tap());
      }
    }
  }

 private:
  std::span<const BlockTap> on_axis(int axis) const { return std::span(taps_[axis]).first(count_); }

  GridSampleAttributes attributes_;
  const Shape& sizes_;
  int points_;
  int count_;
  BlockTap taps_[max_grid_axes][max_resize_terms];
};

class GridSampleKernel final : public SamplingKernel {
 public:
  GridSampleKernel() : SamplingKernel(ops::grid_sample) {}

 private:
  SamplingPlan plan(const KernelContext& context) const override {
    const ImageLayout output(context.output().shape, {});
    const int taps = taps_of(context.attributes<GridSampleAttributes>().interpolation);
    return {.input = {context.input(0).shape, {}},
            .lines = output.batch,
            .points = output.pixels,
            .channels = output.channels,
            .taps = element_count(Shape(output.spatial.size(), taps))};
  }

  void sample(const KernelContext& context, const SamplingPlan& plan, const BlockPlace& place,
              BlockBlender& blender) const override {
    const auto& attributes = context.attributes<GridSampleAttributes>();
    const Shape& sizes = plan.input.spatial;
    const int64_t axes = std::ssize(sizes);
    const float* grid =
        context.input(1).as<float>() + (((place.line * plan.points) + place.first_point) * axes);
    GridTaps taps(attributes, sizes, place.points);
    for (int axis = 0; axis < axes; ++axis) {
      float positions[block_points];
      const int64_t size = sizes[axis];
      for (int point = 0; point < place.points; ++point)
        positions[point] =
            grid_position(grid[((point + 1) * axes) - 1 - axis], size, attributes.align_corners);
      taps.set_axis(axis, positions);
    }
    blender.start(place.line, 0, context.output().as<float>() + (place.line * plan.channels * plan.points),
                  plan.points);
    taps.add_to(blender);
    blender.finish();
  }
};

// A line is one tap of the window, for one group of channels of one image.
class DeformedPatchesKernel final : public SamplingKernel {
 public:
  DeformedPatchesKernel() : SamplingKernel(ops::deformed_patches) {}

 private:
  SamplingPlan plan(const KernelContext& context) const override {
    const ImageLayout input(context.input(0).shape, {});
    const ImageLayout offsets(context.input(1).shape, {});
    const int64_t lines_of_image = offsets.channels / std::ssize(input.spatial);
    const int64_t groups = lines_of_image / element_count(context.attributes<PoolAttributes>().taps);
    return {.input = input,
            .lines = input.batch * lines_of_image,
            .points = offsets.pixels,
            .channels = input.channels / groups,
            .taps = int64_t{1} << input.spatial.size()};
  }

  void sample(const KernelContext& context, const SamplingPlan& plan, const BlockPlace& place,
              BlockBlender& blender) const override {
    const auto& attributes = context.attributes<PoolAttributes>();
    const Shape& sizes = plan.input.spatial;
    const int axes = static_cast<int>(sizes.size());
    const int64_t window_taps = element_count(attributes.taps);
    GridTaps taps({}, sizes, place.points);
    int64_t tap = place.line;
    int64_t later_windows = 1;
    for (int axis = axes - 1; axis >= 0; --axis) {
      const WindowAxis slide = resolve_window(attributes.window, axis, sizes[axis], attributes.taps[axis]);
      const int64_t windows = context.output().shape[2 + axis];
      const int64_t shift = (tap % attributes.taps[axis] * slide.dilation) - slide.pad_begin;
      const float* offsets =
          context.input(1).as<float>() + (((place.line * axes) + axis) * plan.points) + place.first_point;
      // Adding these to the offsets would round the weights.
      float origins[block_points];
      int64_t window = place.first_point / later_windows % windows;
      int64_t repeat = place.first_point % later_windows;
      for (int point = 0; point < place.points; ++point) {
        origins[point] = static_cast<float>((window * slide.stride) + shift);
        if (++repeat < later_windows) continue;
        repeat = 0;
        if (++window == windows) window = 0;
      }
      taps.set_axis(axis, offsets, origins);
      tap /= attributes.taps[axis];
      later_windows *= windows;
    }
    const int64_t channel = place.line / window_taps * plan.channels;
    float* line =
        context.output().as<float>() + (((channel * window_taps) + (place.line % window_taps)) * plan.points);
    blender.start(channel / plan.input.channels, channel % plan.input.channels, line,
                  window_taps * plan.points);
    taps.add_to(blender);
    blender.finish(context.has_input(2)
                       ? context.input(2).as<float>() + (place.line * plan.points) + place.first_point
                       : nullptr);
  }
};

// On two axes. Each tap of the window adds a plane of the input to a lattice of pixels.
class SumPatchesKernel final : public Kernel {
 public:
  void run(KernelContext& context) const override {
    const ImageLayout image(context.output().shape, {});
    const std::array axes = {Axis(context, 0), Axis(context, 1)};
    const int64_t plane_elements = context.input(0).size() / (image.batch * image.channels);
    for_each_range(*context.workers, image.batch * image.channels, (2 * plane_elements) + image.pixels,
                   [&](int64_t begin, int64_t end) {
                     for (int64_t plane = begin; plane < end; ++plane) {
                       float* sums = context.output().as<float>() + (plane * image.pixels);
                       std::fill_n(sums, image.pixels, 0.0F);
                       add_taps(axes[0], axes[1], context.input(0).as<float>() + (plane * plane_elements),
                                sums);
                     }
                   });
  }

 private:
  struct Axis {
    Axis(const KernelContext& context, int axis)
        : size(context.output().shape[2 + axis]),
          taps(context.input(2).integer_at(axis)),
          windows(window_count(context.attributes<Window>(), axis, size, taps, false).value()),
          slide(resolve_window(context.attributes<Window>(), axis, size, taps)) {}

    // The windows in which the tap meets the image, and its pixels: a window with the two roles exchanged.
    TapRun windows_inside(int64_t tap) const {
      return taps_inside({.stride = slide.dilation,
                          .dilation = slide.stride,
                          .pad_begin = slide.pad_begin,
                          .pad_end = slide.pad_end},
                         tap, size, windows);
    }

    int64_t size;
    int64_t taps;
    int64_t windows;
    WindowAxis slide;
  };

  static void add_taps(const Axis& height, const Axis& width, const float* source, float* sums) {
    for (int64_t tap = 0; tap < height.taps * width.taps; ++tap, source += height.windows * width.windows) {
      const TapRun rows = height.windows_inside(tap / width.taps);
      const TapRun columns = width.windows_inside(tap % width.taps);
      if (rows.count <= 0 || columns.count <= 0) continue;
      add_to_lattice({.source = source + (rows.first_tap * width.windows) + columns.first_tap,
                      .source_stride = width.windows,
                      .target = sums + (rows.first_input * width.size) + columns.first_input,
                      .target_stride = rows.input_step * width.size,
                      .step = columns.input_step,
                      .rows = rows.count,
                      .columns = columns.count});
    }
  }
};

}  // namespace

void offer_grid_sampling(const Node& node, std::vector<Offer>& offers) {
  if (!node.has_input(0) || !is_float32(node.input(0)) || node.output_count() == 0 ||
      !node.output().type().shape)
    return;
  const int axes = node.output().type().rank() - 2;
  if (node.is(ops::grid_sample) && axes <= max_grid_axes && is_float32(node.input(1)))
    offers.push_back(simple_offer<GridSampleKernel>("sampling", 0));
  if (node.is(ops::deformed_patches) && axes <= max_grid_axes)
    offers.push_back(simple_offer<DeformedPatchesKernel>("sampling", 0));
  if (node.is(ops::sum_patches) && axes == 2) offers.push_back(simple_offer<SumPatchesKernel>("sampling", 0));
}

}  // namespace graphmill::vector
