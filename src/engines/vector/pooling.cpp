// The "pooling" family: float32 max and average pooling with channels last, over one or two axes.
#include "ops/pooling.h"

#include <algorithm>

#include "engines/vector/fold_loops.h"
#include "engines/vector/loop_nest.h"
#include "engines/vector/simple_offer.h"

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

PoolAxis pool_axis(const KernelContext& context, int spatial_axis) {
  const auto& attributes = context.attributes<PoolAttributes>();
  const int64_t input_size = context.input(0).shape[1 + spatial_axis];
  const int64_t taps = attributes.taps[spatial_axis];
  return {input_size, context.output().shape[1 + spatial_axis], taps,
          resolve_window(attributes.window, spatial_axis, input_size, taps)};
}

class PoolKernel final : public Kernel {
 public:
  explicit PoolKernel(FoldKind kind) : kind_(kind) {}

  void run(KernelContext& context) const override {
    const TensorView& input = context.input(0);
    const bool has_height = input.rank() == 4;
    const PoolAxis height = has_height ? pool_axis(context, 0) : PoolAxis();
    const PoolAxis width = pool_axis(context, has_height ? 1 : 0);
    const bool count_padding = context.attributes<PoolAttributes>().count_padding;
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
          fold_points(kind_, source + columns.first * channels, grid, channels, divisor,
                      context.output().as<float>() + pixel * channels);
        }
      }
    });
  }

 private:
  FoldKind kind_;
};

}  // namespace

void offer_pooling(const Node& node, std::vector<Offer>& offers) {
  if ((!node.is(ops::max_pool) && !node.is(ops::average_pool)) || !is_float32(node.input(0))) return;
  const auto& attributes = node.attributes<PoolAttributes>();
  if (!attributes.window.channels_last || attributes.taps.empty() || attributes.taps.size() > 2) return;
  offers.push_back(
      simple_offer<PoolKernel>("pooling", 0, node.is(ops::max_pool) ? FoldKind::max : FoldKind::sum));
}

}  // namespace graphmill::vector
