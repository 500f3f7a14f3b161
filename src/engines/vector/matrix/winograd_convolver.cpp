// Winograd convolution. Each of the positions in a transformed tile is one product of [tiles, channels] by
// [channels, filters]. A task takes a block of tiles through all three stages while they are in its cache.
#include <numeric>
#include <vector>

#include "base/tensor.h"
#include "engines/vector/matrix/convolver.h"
#include "engines/vector/matrix/product.h"
#include "engines/vector/matrix/winograd_transforms.h"

namespace graphmill::vector {
namespace {

// The matrix [position, tap] that transforms a 3x3 filter.
std::vector<float> filter_transform(int tile) {
  const std::vector<double> points = tile == 2
                                         ? std::vector<double>{0, 1, -1}
                                         : std::vector<double>{0, winograd_near_point, -winograd_near_point,
                                                               winograd_far_point, -winograd_far_point};
  std::vector<std::array<double, 3>> line;
  for (const double point : points) {
    double scale = 1;
    for (const double other : points) scale /= other == point ? 1 : point - other;
    line.push_back({scale, scale * point, scale * point * point});
  }
  line.push_back({0, 0, 1});  // The point at infinity.
  std::vector<float> matrix;
  for (const auto& down : line) {
    for (const auto& across : line) {
      for (int tap = 0; tap < 9; ++tap) matrix.push_back(static_cast<float>(down[tap / 3] * across[tap % 3]));
    }
  }
  return matrix;
}

// How the tiles of a batch of images are shared out, and the scratch memory that a task needs for them.
struct Blocking {
  int64_t tiles_down;
  int64_t tiles_across;
  int64_t tiles;
  int threads;
  int64_t blocks;
  int64_t column_blocks;
  // From one position to the next, in the transformed inputs and in their products with one panel.
  int64_t input_stride;
  int64_t product_stride;

  int64_t tasks() const { return blocks * column_blocks; }
};

class WinogradConvolver final : public Convolver {
 public:
  WinogradConvolver(const Filters& filters, int tile)
      : tile_(tile),
        positions_((tile_ + 2) * (tile_ + 2)),
        channels_(filters.channels),
        transforms_(best_winograd_transforms(tile)),
        packed_{best_panel_product(), positions_ * channels_, filters.count},
        filter_transform_(filter_transform(tile)),
        zeros_(channels_) {}

  int64_t packed_floats() const override { return packed_.size(); }

  void pack(const float* weights, float* packed) const override {
    for (int64_t panel = 0; panel < packed_.panels(); ++panel)
      transform_filters(weights, panel, packed_.at(packed).panel_data(panel));
  }

  size_t scratch_bytes(const ImageGeometry& geometry, int threads) const override {
    const Blocking blocking = block(geometry, threads);
    return slots_for(blocking.threads, blocking.tasks(), threads) * slot_floats(blocking) * sizeof(float);
  }

  void run(const ImageGeometry& geometry, const float* packed, const float* input,
           const Destination& destination, void* scratch, Workers& workers) const override {
    const Blocking blocking = block(geometry, workers.count());
    run_tasks(workers, blocking.threads, blocking.tasks(), [&](int64_t task, int slot) {
      const Range tiles = share_of(blocking.tiles, blocking.blocks, task / blocking.column_blocks);
      const Range panels = share_of(packed_.panels(), blocking.column_blocks, task % blocking.column_blocks);
      float* inputs = static_cast<float*>(scratch) + slot * slot_floats(blocking);
      float* products = inputs + positions_ * blocking.input_stride;
      transform_inputs(geometry, blocking, tiles, input, inputs);
      for (int64_t panel = panels.first; panel < panels.end; ++panel) {
        multiply_positions(blocking, packed_.at(packed), tiles.size(), panel, inputs, products);
        transform_products(geometry, blocking, tiles, panel, products, destination);
      }
    });
  }

 private:
  int64_t padded_channels() const { return round_up(channels_, packed_.product.lanes); }
  int64_t slot_floats(const Blocking& blocking) const {
    return positions_ * (blocking.input_stride + blocking.product_stride);
  }

  // Once packed, the nine taps of one channel are a small panel, so the transform is itself a product.
  void transform_filters(const float* weights, int64_t panel, float* target) const {
    constexpr int64_t block = 4;
    constexpr int64_t widest_panel = 64;
    const int64_t width = packed_.padded_width(panel);
    GRAPHMILL_ASSERT(width <= widest_panel);
    std::array<float, block * 9 * widest_panel> taps;
    for (int64_t first = 0; first < channels_; first += block) {
      const int64_t count = std::min(block, channels_ - first);
      pack_transposed(weights + (packed_.first_column(panel) * channels_ + first) * 9, channels_ * 9,
                      {packed_.product, count * 9, packed_.columns_in(panel), taps.data()});
      for (int64_t channel = 0; channel < count; ++channel) {
        packed_.product.multiply(
            {.count = positions_, .depth = 9, .data = filter_transform_.data(), .stride = 9},
            {taps.data() + channel * 9 * width, width},
            {target + (first + channel) * width, channels_ * width});
      }
    }
  }

  Blocking block(const ImageGeometry& geometry, int threads) const {
    // Each block reads all the weights, which takes more than two register tiles of rows to hide.
    constexpr int64_t most_tiles = 5 * tile_rows;
    constexpr int64_t least_tiles = 3 * tile_rows;
    Blocking blocking{};
    blocking.tiles_down = divide_up(geometry.down.output, tile_);
    blocking.tiles_across = divide_up(geometry.across.output, tile_);
    blocking.tiles = geometry.batch * blocking.tiles_down * blocking.tiles_across;
    blocking.threads = threads_for(blocking.tiles * packed_.size(), threads);
    if (blocking.tiles == 0) return blocking;
    blocking.blocks = divide_up(blocking.tiles, most_tiles);
    blocking.column_blocks = 1;
    if (const int64_t even = round_up(blocking.blocks, blocking.threads);
        blocking.tiles >= even * least_tiles) {
      blocking.blocks = even;
    } else {
      // Threads that share a block each transform its inputs, which is cheaper than passing them between
      // cores.
      blocking.column_blocks =
          std::min<int64_t>(packed_.panels(), blocking.threads / std::gcd(blocking.blocks, blocking.threads));
      blocking.blocks =
          std::min(blocking.tiles, std::max(blocking.blocks, blocking.threads / blocking.column_blocks));
    }
    // An odd number of cache lines keeps the positions of a tile from competing for the same cache sets.
    const auto stride_for = [&](int64_t width) {
      return round_up(divide_up(blocking.tiles, blocking.blocks) * width, 32) + 16;
    };
    blocking.input_stride = stride_for(padded_channels());
    blocking.product_stride = stride_for(packed_.padded_width(0));
    return blocking;
  }

  void transform_inputs(const ImageGeometry& geometry, const Blocking& blocking, Range tiles,
                        const float* input, float* transformed) const {
    const ImageAxis& down = geometry.down;
    const ImageAxis& across = geometry.across;
    for_each_run(tiles, blocking.tiles_across, [&](int64_t line, Range columns) {
      const float* image = input + line / blocking.tiles_down * down.input * across.input * channels_;
      const int64_t top = down.source(line % blocking.tiles_down * tile_, 0);
      for (int64_t tile = columns.first; tile < columns.end; ++tile, transformed += padded_channels()) {
        const int64_t left = across.source(tile * tile_, 0);
        WinogradPatch patch;
        auto* pixel = patch.data();
        for (int64_t row = top; row < top + tile_ + 2; ++row) {
          for (int64_t column = left; column < left + tile_ + 2; ++column) {
            const bool inside = down.contains(row) && across.contains(column);
            *pixel++ = inside ? image + (row * across.input + column) * channels_ : zeros_.data();
          }
        }
        transforms_.forward(patch, channels_, transformed, blocking.input_stride);
      }
    });
  }

  void multiply_positions(const Blocking& blocking, const PackedMatrix& packed, int64_t tiles, int64_t panel,
                          const float* inputs, float* products) const {
    const int64_t width = packed_.padded_width(panel);
    const int64_t size = channels_ * width;
    const float* weights = packed.panel_data(panel);
    for (int64_t position = 0; position < positions_; ++position, weights += size) {
      const int64_t remaining = packed.data + packed.size() - (weights + size);
      packed_.product.multiply({.count = tiles,
                                .depth = channels_,
                                .data = inputs + position * blocking.input_stride,
                                .stride = padded_channels()},
                               {weights, width, weights + size, std::min(size, remaining)},
                               {products + position * blocking.product_stride, width});
    }
  }

  void transform_products(const ImageGeometry& geometry, const Blocking& blocking, Range tiles, int64_t panel,
                          const float* products, const Destination& destination) const {
    const int64_t height = geometry.down.output;
    const int64_t width = geometry.across.output;
    const int64_t product_width = packed_.padded_width(panel);
    for_each_run(tiles, blocking.tiles_across, [&](int64_t line, Range columns) {
      const int64_t top = line % blocking.tiles_down * tile_;
      const int64_t first_pixel = (line / blocking.tiles_down * height + top) * width;
      for (int64_t tile = columns.first; tile < columns.end; ++tile, products += product_width) {
        const int64_t left = tile * tile_;
        transforms_.backward(products, blocking.product_stride, packed_.columns_in(panel),
                             std::min(tile_, height - top), std::min(tile_, width - left), width,
                             destination.at(first_pixel + left, packed_.first_column(panel)));
      }
    });
  }

  int64_t tile_;
  int64_t positions_;
  int64_t channels_;
  WinogradTransforms transforms_;
  PackedMatrix packed_;  // Its rows are [position, channel].
  std::vector<float> filter_transform_;
  std::vector<float> zeros_;
};

}  // namespace

std::unique_ptr<Convolver> make_winograd_convolver(const Filters& filters, int tile) {
  return std::make_unique<WinogradConvolver>(filters, tile);
}

}  // namespace graphmill::vector
