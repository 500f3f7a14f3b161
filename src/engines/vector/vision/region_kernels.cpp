// The "sampling" of the ops that cut regions into bins. A bin's taps are those of its row times those of its
// column.
#include <algorithm>

#include "engines/vector/simple_offer.h"
#include "engines/vector/vision/sampler.h"
#include "ops/image/region_axes.h"

namespace graphmill::vector {
namespace {

// Where a block lies among its region's bins.
struct BinBlock {
  int64_t first_row;
  int64_t first_column;
  int64_t columns;
  int points;
};

template <typename Axis>
void find_row_tap(const Axis& axis, int64_t number, const BinBlock& block, BlockTap& tap) {
  int64_t row = block.first_row;
  for (int point = 0; point < block.points; ++row) {
    const int64_t rest_of_row = block.columns - (point == 0 ? block.first_column : 0);
    const auto count = static_cast<int>(std::min<int64_t>(rest_of_row, block.points - point));
    put_term(axis.term(row, number), point, count, tap);
    point += count;
  }
}

template <typename Axis>
void find_column_tap(const Axis& axis, int64_t number, const BinBlock& block, BlockTap& tap) {
  const auto distinct = static_cast<int>(std::min<int64_t>(block.columns, block.points));
  for (int point = 0; point < distinct; ++point) {
    const int64_t column = block.first_column + point;
    put_term(axis.term(column < block.columns ? column : column - block.columns, number), point, 1, tap);
  }
  for (int point = distinct; point < block.points; ++point) {
    tap.pixels[point] = tap.pixels[point - distinct];
    tap.weights[point] = tap.weights[point - distinct];
  }
}

struct RegionRule {
  bool channels_last = false;
  bool takes_max = false;
  // What a bin with taps begins with, and what one without any gives.
  float start = 0;
  float empty = 0;
  int64_t usual_taps = 16;
};

template <typename Axis>
class RegionKernel final : public SamplingKernel {
 public:
  RegionKernel(const Op* op, const RegionRule& rule) : SamplingKernel(*op), rule_(rule) {}

 private:
  SamplingPlan plan(const KernelContext& context) const override {
    const Window layout{.channels_last = rule_.channels_last};
    const ImageLayout output(context.output().shape, layout);
    return {.input = {context.input(0).shape, layout},
            .channels_last = rule_.channels_last,
            .lines = output.batch,
            .points = output.pixels,
            .channels = output.channels,
            .taps = rule_.usual_taps};
  }

  void check(const KernelContext& context) const override {
    for (int64_t region = 0; region < context.output().shape[0]; ++region) {
      image_of_region(context, region, context.input(0).shape[0]);
      for (const int axis : {0, 1}) static_cast<void>(Axis(context, region, axis));
    }
  }

  void sample(const KernelContext& context, const SamplingPlan& plan, const BlockPlace& place,
              BlockBlender& blender) const override {
    const Axis rows(context, place.line, 0);
    const Axis columns(context, place.line, 1);
    const int64_t width = context.output().shape[rule_.channels_last ? 2 : 3];
    const BinBlock block{place.first_point / width, place.first_point % width, width, place.points};
    blender.start(context.input(2).integer_at(place.line), 0,
                  context.output().as<float>() + (place.line * plan.channels * plan.points),
                  rule_.channels_last ? plan.channels : plan.points, rule_.takes_max);
    std::fill_n(blender.starts(), place.points, rule_.empty);
    // The columns' taps serve every row's, unless there are too many to keep.
    constexpr int kept_taps = 16;
    BlockTap column_taps[kept_taps];
    BlockTap row_tap;
    for (int64_t row = 0; row < rows.taps(); ++row) {
      find_row_tap(rows, row, block, row_tap);
      for (int64_t column = 0; column < columns.taps(); ++column) {
        BlockTap& column_tap = column_taps[column % kept_taps];
        if (row == 0 || columns.taps() > kept_taps) find_column_tap(columns, column, block, column_tap);
        BlockTap& tap = blender.add_tap();
        combine_taps(row_tap, column_tap, place.points, plan.input.spatial[1], tap);
        for (int point = 0; row + column == 0 && point < place.points; ++point) {
          if (tap.pixels[point] != no_pixel) blender.starts()[point] = rule_.start;
        }
      }
    }
    blender.finish();
  }

  RegionRule rule_;
};

}  // namespace

void offer_region_sampling(const Node& node, std::vector<Offer>& offers) {
  if (!node.has_input(0) || !is_float32(node.input(0))) return;
  constexpr float lowest = -std::numeric_limits<float>::infinity();
  if (node.is(ops::align_regions)) {
    const auto& attributes = node.attributes<AlignRegionsAttributes>();
    const RegionRule rule{.channels_last = attributes.bins.channels_last,
                          .takes_max = attributes.takes_max,
                          .start = attributes.takes_max ? lowest : 0};
    offers.push_back(simple_offer<RegionKernel<AlignedAxis<float>>>("sampling", 0, &node.op(), rule));
  } else if (node.is(ops::pool_regions)) {
    const RegionRule rule{
        .channels_last = node.attributes<RegionBins>().channels_last, .takes_max = true, .start = lowest};
    offers.push_back(simple_offer<RegionKernel<PooledAxis<float>>>("sampling", 0, &node.op(), rule));
  } else if (node.is(ops::crop_and_resize)) {
    const auto [nearest, outside] = node.attributes<CropAndResizeAttributes>();
    // Adding to minus zero changes no number, not even a zero.
    const RegionRule rule{.channels_last = true,
                          .start = nearest ? -0.0F : 0.0F,
                          .empty = outside,
                          .usual_taps = nearest ? 1 : 4};
    offers.push_back(simple_offer<RegionKernel<CroppedAxis>>("sampling", 0, &node.op(), rule));
  }
}

}  // namespace graphmill::vector
