#include "engines/vector/vision/sampler.h"

#include <algorithm>

#include "engines/vector/loop_nest.h"
#include "engines/vector/movement/strided_copy.h"

namespace graphmill::vector {
namespace {

int64_t blocks_for(int64_t count, int64_t block) {
  return (count + block - 1) / block;
}

void copy_channels_last(const KernelContext& context, const ImageLayout& input, void* target) {
  StridedCopy copy(ElementType::float32);
  copy.add_axis(input.batch, input.channels * input.pixels, input.channels * input.pixels);
  copy.add_axis(input.pixels, 1, input.channels);
  copy.add_axis(input.channels, input.pixels, 1);
  copy.run(context.workers, context.input(0).data, target);
}

// Taps hold positions in floats, and pixels in int32.
bool suits_taps(const ImageLayout& input) {
  return input.pixels > 0 && std::in_range<int32_t>(input.pixels) &&
         std::ranges::max(input.spatial) < farthest_position;
}

}  // namespace

bool SamplingPlan::copies_input() const {
  constexpr int64_t least_channels = 8;
  const double reads = static_cast<double>(lines * points * channels) * static_cast<double>(taps);
  return !channels_last && channels >= least_channels &&
         2 * reads >= static_cast<double>(input.offset(input.batch, 0, 0));
}

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init)
BlockBlender::BlockBlender(const SamplingPlan& plan, const float* input, const BlockPlace& place)
    : plan_(plan), input_(input), place_(place) {}

void BlockBlender::start(int64_t image, int64_t channel, float* line, int64_t stride, bool takes_max) {
  const ImageLayout& input = plan_.input;
  const bool is_tiled = plan_.copies_input();
  const bool channels_last = plan_.channels_last || is_tiled;
  target_ = line + (plan_.channels_last ? (place_.first_point * stride) + place_.first_channel
                                        : (place_.first_channel * stride) + place_.first_point);
  target_stride_ = stride;
  blend_ = {.points = place_.points,
            .channels = place_.channels,
            .takes_max = takes_max,
            .channels_last = channels_last,
            .source = input_ + input.offset(image, 0, 0) +
                      ((channel + place_.first_channel) * (channels_last ? 1 : input.pixels)),
            .source_stride = channels_last ? input.channels : input.pixels,
            .target = is_tiled ? tile_.data() : target_,
            .target_stride = is_tiled ? place_.channels : stride,
            .starts = starts_.data()};
}

BlockTap& BlockBlender::add_tap() {
  if (tap_count_ == taps_.size()) flush();
  return taps_[tap_count_++];
}

void BlockBlender::flush() {
  pacer_.count(place_.points * place_.channels);
  blend_.taps = std::span(taps_).first(std::exchange(tap_count_, 0));
  blend_taps(blend_);
  blend_.starts = nullptr;
}

void BlockBlender::finish(const float* factors) {
  blend_.final_factors = factors;
  flush();
  if (blend_.target == target_) return;
  StridedCopy copy(ElementType::float32);
  copy.add_axis(place_.channels, 1, target_stride_);
  copy.add_axis(place_.points, place_.channels, 1);
  copy.run(nullptr, tile_.data(), target_);
}

size_t SamplingKernel::scratch_bytes(const KernelContext& context) const {
  return plan(context).copies_input() ? context.input(0).bytes() : 0;
}

void SamplingKernel::run(KernelContext& context) const {
  const SamplingPlan work = plan(context);
  if (!suits_taps(work.input)) return op_.kernel(context);
  check(context);
  const float* input = context.input(0).as<float>();
  if (work.copies_input()) {
    copy_channels_last(context, work.input, context.scratch);
    input = reinterpret_cast<float*>(context.scratch);
  }
  // Neighbouring blocks read the same pixels, so the points vary fastest.
  const int64_t point_blocks = blocks_for(work.points, block_points);
  const int64_t channel_blocks = blocks_for(work.channels, block_channels);
  const int64_t cost = std::min<int64_t>(work.points, block_points) *
                       (std::min(work.channels, block_channels) + 16) * work.taps;
  for_each_range(*context.workers, work.lines * channel_blocks * point_blocks, cost,
                 [&](int64_t begin, int64_t end) {
                   for (int64_t block = begin; block < end; ++block) {
                     const int64_t point = block % point_blocks * block_points;
                     const int64_t channel = block / point_blocks % channel_blocks * block_channels;
                     const BlockPlace place{
                         .line = block / point_blocks / channel_blocks,
                         .first_point = point,
                         .points = static_cast<int>(std::min<int64_t>(block_points, work.points - point)),
                         .first_channel = channel,
                         .channels = std::min(block_channels, work.channels - channel)};
                     BlockBlender blender(work, input, place);
                     sample(context, work, place, blender);
                   }
                 });
}

}  // namespace graphmill::vector
