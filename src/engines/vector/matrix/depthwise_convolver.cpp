// Depthwise convolution, with a vector's lanes on neighbouring channels.
#include <algorithm>

#include "base/tensor.h"
#include "engines/vector/matrix/depthwise_line.h"

namespace graphmill::vector {
namespace {

class DepthwiseConvolver final : public Convolver {
 public:
  DepthwiseConvolver(const Filters& filters, Packer& packer)
      : leaf_(best_depthwise_leaf()),
        channels_(filters.count),
        turns_(filters.channels),
        weights_{ElementType::float32,
                 {filters.height, turns_ * filters.width, round_up(channels_, leaf_.lanes)}},
        storage_(packer.pack(weights_.bytes(),
                             [&](void* memory) { arrange(filters, static_cast<float*>(memory)); })) {
    weights_.data = storage_.get();
  }

  size_t scratch_bytes(const ImageGeometry& /*geometry*/, int /*threads*/) const override { return 0; }

  void run(const ImageGeometry& geometry, const float* input, const Destination& destination,
           void* /*scratch*/, Workers& workers) const override {
    const int64_t pixels = geometry.output_pixels();
    // With so little reuse of the inputs, a multiplication costs about twice as much as in a product.
    const int threads = threads_for(2 * pixels * weights_.size(), workers.count());
    // Whole lines are best, if there are enough of them.
    const int64_t unit = pixels >= threads * geometry.across.output ? geometry.across.output : 1;
    const int64_t tasks = std::min<int64_t>(pixels / unit, threads == 1 ? 1 : 4 * threads);
    run_tasks(workers, threads, tasks, [&](int64_t task, int /*slot*/) {
      const Range units = share_of(pixels / unit, tasks, task);
      for_each_run({units.first * unit, units.end * unit}, geometry.across.output,
                   [&](int64_t line, Range columns) {
                     leaf_.convolve(line_of(geometry, input, line), columns,
                                    destination.at(line * geometry.across.output, 0));
                   });
    });
  }

 private:
  void arrange(const Filters& filters, float* weight) const {
    for (int64_t sweep = 0; sweep < filters.height * turns_; ++sweep) {
      for (int64_t column = 0; column < filters.width; ++column) {
        const int64_t tap = sweep / turns_ * filters.width + column;
        for (int64_t channel = 0; channel < weights_.shape[2]; ++channel) {
          const int64_t source = (channel ^ sweep) % turns_;
          *weight++ =
              channel < channels_ ? filters.data[(channel * turns_ + source) * filters.taps() + tap] : 0.0F;
        }
      }
    }
  }

  DepthwiseLine line_of(const ImageGeometry& geometry, const float* input, int64_t line) const {
    const auto& [batch, down, across] = geometry;
    const Range taps = down.taps_inside(line % down.output);
    if (taps.size() == 0) return {.across = across, .channels = channels_};
    const int64_t first_row = line / down.output * down.input + down.source(line % down.output, taps.first);
    return {.across = across,
            .channels = channels_,
            .turns = turns_,
            .input = input + first_row * across.input * channels_,
            .rows = taps.size(),
            .row_stride = down.dilation * across.input * channels_,
            .weights = weights_.as<float>() + taps.first * weights_.shape[1] * weights_.shape[2]};
  }

  DepthwiseLeaf leaf_;
  int64_t channels_;
  int64_t turns_;
  TensorView weights_;
  std::shared_ptr<void> storage_;
};

}  // namespace

std::unique_ptr<Convolver> make_depthwise_convolver(const Filters& filters, Packer& packer) {
  if (filters.channels > best_depthwise_leaf().lanes) return make_direct_convolver(filters, packer);
  return std::make_unique<DepthwiseConvolver>(filters, packer);
}

}  // namespace graphmill::vector
