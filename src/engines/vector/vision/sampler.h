// What the "sampling" kernels share. Each says which pixels of float32 input 0 a block of output points
// reads, and with what weights. All the channels are then blended alike.
#pragma once

#include "base/pacer.h"
#include "engines/engine.h"
#include "engines/vector/vision/sampling_loops.h"
#include "ops/nn/sliding.h"

namespace graphmill::vector {

// A block has no more channels, so that it fits the first-level cache.
constexpr int64_t block_channels = 128;

// The work of a step: lines of points, each with the same number of channels.
struct SamplingPlan {
  ImageLayout input;
  bool channels_last = false;
  int64_t lines = 0;
  int64_t points = 0;
  int64_t channels = 0;
  // About how many a point has.
  int64_t taps = 1;

  // Whole vectors of channels load far faster than gathered pixels, which can repay a channels-last copy.
  bool copies_input() const;
};

struct BlockPlace {
  int64_t line;
  int64_t first_point;
  int points;
  int64_t first_channel;
  int64_t channels;
};

// Sums the taps that it is given, in their order.
class BlockBlender {
 public:
  BlockBlender(const SamplingPlan& plan, const float* input, const BlockPlace& place);

  // `channel` is the line's first in the input, and `line` its first element in the output. The stride is
  // between the output's channels, or its points where the channels are last.
  void start(int64_t image, int64_t channel, float* line, int64_t stride, bool takes_max = false);
  // What each point begins with: zero, unless it is set before the first tap.
  float* starts() { return starts_.data(); }
  // To be filled before the next call.
  BlockTap& add_tap();
  void finish(const float* factors = nullptr);

 private:
  void flush();

  const SamplingPlan& plan_;
  const float* input_;
  const BlockPlace& place_;
  Blend blend_;
  float* target_ = nullptr;
  int64_t target_stride_ = 0;
  size_t tap_count_ = 0;
  Pacer pacer_;
  std::array<float, block_points> starts_{};
  std::array<BlockTap, 16> taps_;
  // The results, channels last, where the output's are not.
  alignas(buffer_alignment) std::array<float, block_points * block_channels> tile_;
};

class SamplingKernel : public Kernel {
 public:
  explicit SamplingKernel(const Op& op) : op_(op) {}

  size_t scratch_bytes(const KernelContext& context) const final;
  void run(KernelContext& context) const final;

 private:
  virtual SamplingPlan plan(const KernelContext& context) const = 0;
  // Fails for the first bad element of the inputs, whatever the number of threads.
  virtual void check(const KernelContext& /*context*/) const {}
  virtual void sample(const KernelContext& context, const SamplingPlan& plan, const BlockPlace& place,
                      BlockBlender& blender) const = 0;

  const Op& op_;
};

}  // namespace graphmill::vector
