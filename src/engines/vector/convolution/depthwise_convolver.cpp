// Depthwise convolution, with a vector's lanes on neighbouring channels.
#include <algorithm>

#include "base/pacer.h"
#include "base/tensor.h"
#include "engines/cache_sizes.h"
#include "engines/vector/convolution/depthwise_line.h"

namespace graphmill::vector {
namespace {

class DepthwiseConvolver final : public Convolver {
 public:
  explicit DepthwiseConvolver(const Filters& filters)
      : leaf_(best_depthwise_leaf()),
        filters_(filters),
        channels_(filters.count),
        turns_(filters.channels),
        padded_channels_(round_up(channels_, leaf_.lanes)) {}

  int64_t packed_floats() const override { return filters_.taps() * turns_ * padded_channels_; }

  void pack(const float* weights, float* packed) const override {
    for (int64_t sweep = 0; sweep < filters_.height * turns_; ++sweep) {
      for (int64_t column = 0; column < filters_.width; ++column) {
        const int64_t tap = sweep / turns_ * filters_.width + column;
        for (int64_t channel = 0; channel < padded_channels_; ++channel) {
          const int64_t source = (channel ^ sweep) & (turns_ - 1);
          *packed++ =
              channel < channels_ ? weights[(channel * turns_ + source) * filters_.taps() + tap] : 0.0F;
        }
      }
    }
  }

  size_t scratch_bytes(const ImageGeometry& /*geometry*/, int /*threads*/) const override { return 0; }

  void run(const ImageGeometry& geometry, const float* packed, const float* input,
           const Destination& destination, void* /*scratch*/, Workers& workers) const override {
    const int64_t pixels = geometry.output_pixels();
    // With so little reuse of the inputs, a multiplication costs about twice as much as in a product.
    const int threads = threads_for(2 * pixels * packed_floats(), workers.count());
    // Whole lines are best, if there are enough of them.
    const int64_t unit = pixels >= threads * geometry.across.output ? geometry.across.output : 1;
    const int64_t tasks = std::min<int64_t>(pixels / unit, threads == 1 ? 1 : 4 * threads);
    run_tasks(workers, threads, tasks, [&](int64_t task, int /*slot*/) {
      const Range units = share_of(pixels / unit, tasks, task);
      Pacer pacer;
      for_each_run({units.first * unit, units.end * unit}, geometry.across.output,
                   [&](int64_t line, Range columns) {
                     pacer.count(columns.size() * packed_floats());
                     leaf_.convolve(line_of(geometry, packed, input, line), columns,
                                    destination.at(line * geometry.across.output, 0));
                   });
    });
  }

 private:
  DepthwiseLine line_of(const ImageGeometry& geometry, const float* packed, const float* input,
                        int64_t line) const {
    const ImageAxis& down = geometry.down;
    const ImageAxis& across = geometry.across;
    const Range taps = down.taps_inside(line % down.output);
    if (taps.size() == 0) return {.across = across, .channels = channels_};
    const int64_t row_floats = across.input * filters_.groups * turns_;
    const float* image = input + line / down.output * down.input * row_floats;
    const int64_t below = down.source(line % down.output, taps.end - 1) + 1;
    const int64_t new_rows = std::min(down.stride, down.input - below);
    const bool is_cached = geometry.ring_rows != 0 || down.input * row_floats <= cached_floats_;
    return {.across = across,
            .channels = channels_,
            .turns = turns_,
            .multiplier = filters_.in_group() / turns_,
            .input = image,
            .image_floats = (geometry.ring_rows != 0 ? geometry.ring_rows : down.input) * row_floats,
            .first_row = geometry.stored_row(down.source(line % down.output, taps.first)) * row_floats,
            .rows = taps.size(),
            .row_stride = down.dilation * row_floats,
            .weights = packed + taps.first * turns_ * filters_.width * padded_channels_,
            .upcoming = is_cached ? std::span<const float>()
                                  : std::span(image + below * row_floats, new_rows * row_floats)};
  }

  DepthwiseLeaf leaf_;
  Filters filters_;
  int64_t channels_;
  int64_t turns_;
  int64_t padded_channels_;
  int64_t cached_floats_ = machine_caches().second_level / int64_t{sizeof(float)};
};

}  // namespace

std::unique_ptr<Convolver> make_depthwise_convolver(const Filters& filters) {
  if (filters.channels > best_depthwise_leaf().lanes) return make_direct_convolver(filters);
  return std::make_unique<DepthwiseConvolver>(filters);
}

}  // namespace graphmill::vector
