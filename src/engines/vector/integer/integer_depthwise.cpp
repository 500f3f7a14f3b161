// The "integer-depthwise" family. A table points to each tap of a block of pixels, or to a pixel of padding.
#include <cstring>

#include "engines/vector/integer/integer_layer.h"

namespace graphmill::vector {
namespace {

class IntegerDepthwiseKernel final : public Kernel {
 public:
  IntegerDepthwiseKernel(const IntegerFilters& filters, Packer& packer)
      : channels_(filters.count),
        taps_(filters.taps),
        terms_(filters, packer),
        weights_(packer.pack(round_up(channels_, block_columns) * taps_ * sizeof(int32_t),
                             [&](void* memory) { pack(filters, static_cast<int32_t*>(memory)); })) {}

  size_t scratch_bytes(const KernelContext& context) const override {
    return align_up(channels_) + context.workers->count() * table_bytes();
  }

  void run(KernelContext& context) const override {
    const ImageGeometry geometry = layer_geometry(context, false);
    const IntegerDestination destination = layer_destination(context);
    auto* padding = reinterpret_cast<Byte*>(context.scratch);
    std::memset(padding, static_cast<int>(destination.input.zero), channels_);
    const int64_t pixels = geometry.output_pixels();
    const int threads = threads_for(pixels * channels_ * taps_, context.workers->count());
    const int64_t blocks = std::min(pixels, round_up(divide_up(pixels, block_rows), threads));
    run_tasks(*context.workers, threads, blocks, [&](int64_t block, int slot) {
      const Range rows = share_of(pixels, blocks, block);
      auto* table = reinterpret_cast<const Byte**>(padding + align_up(channels_) + slot * table_bytes());
      list_taps(geometry, context.input(0).as<Byte>(), padding, rows, table);
      convolve(table, rows, destination);
    });
  }

 private:
  size_t table_bytes() const { return align_up(block_rows * taps_ * sizeof(const Byte*)); }

  // As [chunk of channels, tap, channel], less the zero points.
  void pack(const IntegerFilters& filters, int32_t* target) const {
    for (int64_t first = 0; first < channels_; first += block_columns) {
      for (int64_t tap = 0; tap < taps_; ++tap) {
        for (int64_t filter = first; filter < first + block_columns; ++filter)
          *target++ = filter < channels_ ? filters.weight(filter, 0, tap) - filters.zero(filter) : 0;
      }
    }
  }

  void list_taps(const ImageGeometry& geometry, const Byte* input, const Byte* padding, Range rows,
                 const Byte** table) const {
    const ImageAxis down = geometry.down;
    const ImageAxis across = geometry.across;
    PixelWalk walk(geometry, rows.first);
    for (int64_t row = 0; row < rows.size(); ++row, walk.next()) {
      for (int64_t line = 0; line < down.window; ++line) {
        const int64_t y = down.source(walk.y, line);
        for (int64_t tap = 0; tap < across.window; ++tap) {
          const int64_t x = across.source(walk.x, tap);
          *table++ =
              down.contains(y) && across.contains(x) ? input + walk.input_pixel(y, x) * channels_ : padding;
        }
      }
    }
  }

  void convolve(const Byte* const* table, Range rows, const IntegerDestination& destination) const {
    alignas(buffer_alignment) int32_t sums[block_rows * block_columns];
    const int flip = sign_flip(destination.input.type);
    for (int64_t first = 0; first < channels_; first += block_columns) {
      const Range filters{first, std::min(channels_, first + block_columns)};
      const int32_t* weights = static_cast<const int32_t*>(weights_.get()) + first * taps_;
      for (int64_t row = 0; row < rows.size(); ++row) {
        leaf_.weigh_taps(table + row * taps_, taps_, first, filters.size(), flip, weights,
                         sums + row * block_columns);
      }
      loops_.finish(terms_.block(rows, filters, sums, nullptr), destination);
    }
    run_tail(destination, rows, {0, channels_});
  }

  IntegerSums leaf_ = best_integer_sums();
  QuantisedLoops loops_ = best_quantised_loops();
  int64_t channels_;
  int64_t taps_;
  FilterTerms terms_;
  std::shared_ptr<void> weights_;
};

}  // namespace

std::unique_ptr<Kernel> make_integer_depthwise(const IntegerFilters& filters, Packer& packer) {
  return std::make_unique<IntegerDepthwiseKernel>(filters, packer);
}

}  // namespace graphmill::vector
