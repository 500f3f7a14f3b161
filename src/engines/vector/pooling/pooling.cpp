// The "pooling" family: float32 max and average pooling with channels last, over one or two axes, and
// their gradients.
#include "ops/nn/pooling.h"

#include <algorithm>

#include "engines/vector/fold_loops.h"
#include "engines/vector/gradient_loops.h"
#include "engines/vector/pooling/pooling_loops.h"
#include "engines/vector/simple_offer.h"
#include "ops/nn/patches.h"

namespace graphmill::vector {
namespace {

// One output position's window on one axis.
struct Reach {
  // The input position of the first tap that is not padding, and how many such taps there are.
  int64_t first;
  int64_t taps;
  // The taps that an average divides by.
  int64_t counted_taps;
};

// The default is the height that pooling over one axis lacks.
struct PoolAxis {
  int64_t input_size = 1;
  int64_t output_size = 1;
  int64_t taps = 1;
  WindowAxis window{.stride = 1, .dilation = 1, .pad_begin = 0, .pad_end = 0};

  Reach reach(int64_t output_position, bool count_padding) const {
    const int64_t start = output_position * window.stride - window.pad_begin;
    if (start >= 0 && start + (taps - 1) * window.dilation < input_size) return {start, taps, taps};
    const auto taps_before = [&](int64_t position) {
      return std::clamp<int64_t>((position - start + window.dilation - 1) / window.dilation, 0, taps);
    };
    const int64_t skipped = taps_before(0);
    const int64_t inside = taps_before(input_size) - skipped;
    return {inside > 0 ? start + skipped * window.dilation : 0, inside,
            count_padding ? taps_before(input_size + window.pad_end) : inside};
  }
};

PoolAxis pool_axis(const KernelContext& context, const TensorView& pooled, int spatial_axis) {
  const auto& attributes = context.attributes<PoolAttributes>();
  const int64_t input_size = context.input(0).shape[1 + spatial_axis];
  const int64_t taps = attributes.taps[spatial_axis];
  return {input_size, pooled.shape[1 + spatial_axis], taps,
          resolve_window(attributes.window, spatial_axis, input_size, taps)};
}

// Unset where NaN wins.
std::optional<float> floor_of(const KernelContext& context) {
  const auto& attributes = context.attributes<PoolAttributes>();
  if (!attributes.skips_nan) return std::nullopt;
  return static_cast<float>(least_maximum(attributes, ElementType::float32));
}

class PoolKernel final : public Kernel {
 public:
  explicit PoolKernel(FoldKind kind) : kind_(kind) {}

  void run(KernelContext& context) const override {
    const TensorView& input = context.input(0);
    const bool has_height = input.rank() == 4;
    const PoolAxis height = has_height ? pool_axis(context, context.output(), 0) : PoolAxis();
    const PoolAxis width = pool_axis(context, context.output(), has_height ? 1 : 0);
    const bool count_padding = context.attributes<PoolAttributes>().count_padding;
    const std::optional<float> floor = kind_ == FoldKind::max ? floor_of(context) : std::nullopt;
    const int64_t channels = input.shape.back();
    const int64_t row_stride = width.input_size * channels;
    const int64_t pixels = input.shape[0] * height.output_size * width.output_size;
    // Taps beyond the input's size are padding, and cost nothing.
    const int64_t pixel_cost =
        channels * std::min(height.taps, height.input_size) * std::min(width.taps, width.input_size);

    for_each_range(*context.workers, pixels, pixel_cost, [&](int64_t pixel, int64_t end) {
      for (int64_t line = pixel / width.output_size; pixel < end; ++line) {
        const Reach rows = height.reach(line % height.output_size, count_padding);
        const int64_t image = line / height.output_size;
        const float* source = input.as<float>() + (image * height.input_size + rows.first) * row_stride;
        for (int64_t x = pixel - line * width.output_size; x < width.output_size && pixel < end;
             ++x, ++pixel) {
          const Reach columns = width.reach(x, count_padding);
          const PointGrid grid{rows.taps * columns.taps, columns.taps, width.window.dilation * channels,
                               height.window.dilation * row_stride};
          const float divisor =
              static_cast<float>(rows.counted_taps) * static_cast<float>(columns.counted_taps);
          const float* corner = source + columns.first * channels;
          float* target = context.output().as<float>() + pixel * channels;
          if (floor) {
            find_largest_numbers(corner, grid, channels, *floor, target);
          } else {
            fold_points(kind_, corner, grid, channels, divisor, target);
          }
        }
      }
    });
  }

 private:
  FoldKind kind_;
};

// Windows may overlap, so threads share whole images.
class PoolGradientKernel final : public Kernel {
 public:
  explicit PoolGradientKernel(bool is_max) : is_max_(is_max) {}

  void run(KernelContext& context) const override {
    const TensorView& input = context.input(0);
    const TensorView& pooled = context.input(1);
    const bool has_height = input.rank() == 4;
    const PoolAxis height = has_height ? pool_axis(context, pooled, 0) : PoolAxis();
    const PoolAxis width = pool_axis(context, pooled, has_height ? 1 : 0);
    const int64_t channels = input.shape.back();
    const int64_t row_stride = width.input_size * channels;
    const int64_t image_size = height.input_size * row_stride;
    const std::optional<float> floor = floor_of(context);
    float* output = context.output().as<float>();
    for_each_range(*context.workers, input.shape[0], 3 * image_size, [&](int64_t image, int64_t end) {
      const float* gradient = pooled.as<float>() + image * height.output_size * width.output_size * channels;
      for (; image < end; ++image) {
        std::fill_n(output + image * image_size, image_size, 0.0F);
        for (int64_t y = 0; y < height.output_size; ++y) {
          const Reach rows = height.reach(y, false);
          for (int64_t x = 0; x < width.output_size; ++x, gradient += channels) {
            const Reach columns = width.reach(x, false);
            const PointGrid grid{rows.taps * columns.taps, columns.taps, width.window.dilation * channels,
                                 height.window.dilation * row_stride};
            const int64_t corner = image * image_size + rows.first * row_stride + columns.first * channels;
            if (is_max_) {
              add_to_maxima(input.as<float>() + corner, grid, channels, floor, gradient, output + corner);
            } else {
              add_to_all(grid, channels, gradient, output + corner);
            }
          }
        }
      }
    });
  }

 private:
  bool is_max_;
};

}  // namespace

void offer_pooling(const Node& node, std::vector<Offer>& offers) {
  const bool is_max = node.is(ops::max_pool) || node.is(ops::max_pool_gradient);
  const bool is_gradient = node.is(ops::max_pool_gradient) || node.is(ops::average_pool_gradient);
  if ((!is_max && !is_gradient && !node.is(ops::average_pool)) || !is_float32(node.input(0))) return;
  const auto& attributes = node.attributes<PoolAttributes>();
  if (!attributes.window.channels_last || attributes.taps.empty() || attributes.taps.size() > 2) return;
  offers.push_back(is_gradient
                       ? simple_offer<PoolGradientKernel>("pooling", is_max ? 0 : input_bit(0), is_max)
                       : simple_offer<PoolKernel>("pooling", 0, is_max ? FoldKind::max : FoldKind::sum));
}

}  // namespace graphmill::vector
