// The "pooling" family, and its kernels for float32 with channels last, which take a whole window at a time.
#include "engines/vector/loop_nest.h"
#include "engines/vector/pooling/pool_offers.h"
#include "engines/vector/pooling/pooling_loops.h"
#include "engines/vector/simple_offer.h"
#include "ops/nn/patches.h"

namespace graphmill::vector {
namespace {

// All windows of the line, with all their channels.
PooledLine whole_line(const KernelContext& context, PoolKind kind, const PoolGeometry& geometry,
                      const WindowLines& lines) {
  const auto& attributes = context.attributes<PoolAttributes>();
  return {.kind = kind,
          .lines = lines,
          .axis = geometry.axes[2],
          .first_position = 0,
          .end_position = geometry.axes[2].output_size,
          .count_padding = attributes.count_padding,
          .floor = static_cast<float>(least_maximum(attributes, ElementType::float32)),
          .pixel_size = geometry.channels,
          .channels = geometry.channels};
}

class PoolKernel final : public Kernel {
 public:
  explicit PoolKernel(PoolKind kind) : kind_(kind) {}

  void run(KernelContext& context) const override {
    const PoolGeometry geometry(context, context.output(), 3);
    const int64_t width = geometry.axes[2].output_size;
    const auto pool_pixels = [&](int64_t begin, int64_t end) {
      for (int64_t index = begin / width; index * width < end; ++index) {
        const WindowLines lines(geometry, index, context.attributes<PoolAttributes>().count_padding);
        PooledLine line = whole_line(context, kind_, geometry, lines);
        line.first_position = std::max<int64_t>(0, begin - (index * width));
        line.end_position = std::min(width, end - (index * width));
        pool_line(line, context.input(0).as<float>(),
                  context.output().as<float>() + (index * width * geometry.channels));
      }
    };
    for_each_range(*context.workers, context.output().size() / geometry.channels,
                   geometry.channels * geometry.taps_inside(), pool_pixels);
  }

 private:
  PoolKind kind_;
};

// Windows may overlap, so threads share images and channels.
class PoolGradientKernel final : public Kernel {
 public:
  explicit PoolGradientKernel(PoolKind kind) : kind_(kind) {}

  void run(KernelContext& context) const override {
    const PoolGeometry geometry(context, context.input(1), 3);
    const int64_t pixel_size = geometry.channels;
    const int64_t pixels = context.output().size() / geometry.planes / pixel_size;
    const int64_t image_lines = geometry.axes[0].output_size * geometry.axes[1].output_size;
    const int64_t line_size = geometry.axes[2].input_size * pixel_size;
    const auto spread = [&](int64_t image, int64_t first_channel, int64_t channels) {
      float* target = context.output().as<float>() + first_channel;
      // Lines are cleared just before their first use, and so are still in the cache.
      int64_t cleared = image * pixels * pixel_size;
      const auto clear_up_to = [&](int64_t end) {
        const int64_t step = channels == pixel_size ? end - cleared : pixel_size;
        for (; cleared < end; cleared += step)
          std::fill_n(target + cleared, channels == pixel_size ? step : channels, 0.0F);
      };
      for (int64_t index = image * image_lines; index < (image + 1) * image_lines; ++index) {
        const WindowLines lines(geometry, index, false);
        if (lines.starts().empty()) continue;
        clear_up_to(lines.starts().back() + line_size);
        PooledLine line = whole_line(context, kind_, geometry, lines);
        line.channels = channels;
        const float* gradients = context.input(1).as<float>() + (index * line.end_position * pixel_size);
        spread_gradients(line, context.input(0).as<float>() + first_channel, gradients + first_channel,
                         target);
      }
      clear_up_to((image + 1) * pixels * pixel_size);
    };
    for_each_column_range(*context.workers, {geometry.planes, pixels, pixel_size}, 3, spread);
  }

 private:
  PoolKind kind_;
};

}  // namespace

void offer_pooling(const Node& node, std::vector<Offer>& offers) {
  if (node.is(ops::max_pool_indices)) return offer_pool_indices(node, offers);
  const bool is_max = node.is(ops::max_pool) || node.is(ops::max_pool_gradient);
  const bool is_gradient = node.is(ops::max_pool_gradient) || node.is(ops::average_pool_gradient);
  if (!is_max && !is_gradient && !node.is(ops::average_pool)) return;
  const auto& attributes = node.attributes<PoolAttributes>();
  const PoolKind maximum = attributes.skips_nan ? PoolKind::largest_number : PoolKind::maximum;
  const PoolKind kind = is_max ? maximum : PoolKind::average;
  const TensorType& type = node.input(0).type();
  const bool channels_last = attributes.window.channels_last;
  const bool has_pixels = channels_last && is_float32(node.input(0)) && WindowLines::can_hold(attributes);
  if (is_gradient) {
    if (has_pixels)
      offers.push_back(simple_offer<PoolGradientKernel>("pooling", is_max ? 0 : input_bit(0), kind));
  } else if (has_pixels && !(type.shape && type.dim(-1) == 1)) {
    offers.push_back(simple_offer<PoolKernel>("pooling", 0, kind));
  } else if (is_float(type.element) || !channels_last || attributes.taps.size() > 2) {
    // The other 8-bit images go with the quantised kernels.
    offer_separable_pool(node, kind, offers);
  }
}

}  // namespace graphmill::vector
