// Winograd convolution. Each of the positions in a transformed tile is one product of [tiles, channels] by
// [channels, filters]. A task takes a block of tiles through all three stages while they are in its cache.
// Tiles with an outlier are convolved directly.
#include <bitset>
#include <numeric>
#include <vector>

#include "base/tensor.h"
#include "engines/vector/convolution/convolver.h"
#include "engines/vector/convolution/outliers.h"
#include "engines/vector/convolution/tap_by_tap.h"
#include "engines/vector/convolution/winograd_transforms.h"
#include "engines/vector/matrix/matmul.h"

namespace graphmill::vector {
namespace {

constexpr int64_t taps = 9;
// Each block reads all the weights, which takes more than two register tiles of rows to hide.
constexpr int64_t max_tiles = 5 * tile_rows;
constexpr int64_t min_tiles = 3 * tile_rows;

// Which of a block's tiles have an outlier. Only the others get a row in the products.
using Outliers = std::bitset<max_tiles>;

// A packed filter has a plane for each of its taps, and then for each position of its transform but the
// corners, which equal the corner taps. This lists each position's plane.
std::vector<int64_t> planes_of_positions(int tile) {
  const int last = tile + 1;
  std::vector<int64_t> planes;
  int64_t next = taps;
  for (int row = 0; row <= last; ++row) {
    for (int column = 0; column <= last; ++column) {
      const bool is_corner = row % last == 0 && column % last == 0;
      planes.push_back(is_corner ? row / last * 6 + column / last * 2 : next++);
    }
  }
  return planes;
}

// The matrix [plane, tap] that gives the planes after the taps' own.
std::vector<float> filter_transform(int tile) {
  const std::vector<double> points = tile == 2
                                         ? std::vector<double>{0, 1, -1}
                                         : std::vector<double>{0, winograd_near_point, -winograd_near_point,
                                                               winograd_far_point, -winograd_far_point};
  std::vector<std::array<double, 3>> line;
  for (const double point : points) {
    double scale = 1;
    for (const double other : points) scale /= other == point ? 1 : point - other;
    if (point == 0) scale = 1;  // The backward transform has it.
    line.push_back({scale, scale * point, scale * point * point});
  }
  line.push_back({0, 0, 1});  // The point at infinity.
  std::vector<float> matrix;
  const std::vector<int64_t> planes = planes_of_positions(tile);
  for (size_t position = 0; position < planes.size(); ++position) {
    if (planes[position] < taps) continue;
    const auto& down = line[position / line.size()];
    const auto& across = line[position % line.size()];
    for (int tap = 0; tap < taps; ++tap)
      matrix.push_back(static_cast<float>(down[tap / 3] * across[tap % 3]));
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

// The outputs of one tile.
struct TilePlace {
  int64_t image;
  // The first row, counted through the batch and within the image.
  int64_t line;
  int64_t top;
  int64_t left;
  int64_t height;
  int64_t width;
};

class WinogradConvolver final : public Convolver {
 public:
  WinogradConvolver(const Filters& filters, int tile)
      : tile_(tile),
        positions_((tile_ + 2) * (tile_ + 2)),
        channels_(filters.channels),
        transforms_(best_winograd_transforms(tile)),
        planes_(planes_of_positions(tile)),
        filter_transform_(filter_transform(tile)),
        packed_{best_panel_matmul(), (taps + transformed_planes()) * channels_, filters.count},
        zeros_(channels_) {}

  // The channels' importance follows the filters.
  int64_t packed_floats() const override { return packed_.size() + padded_channels(); }

  void pack(const float* weights, float* packed) const override {
    for (int64_t panel = 0; panel < packed_.panels(); ++panel)
      transform_filters(weights, panel, packed_.at(packed).panel_data(panel));
    weigh_channels(packed_.at(packed), taps, channels_, packed + packed_.size());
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
      const Outliers outliers = transform_inputs(geometry, blocking, tiles, input,
                                                 std::span(packed + packed_.size(), channels_), inputs);
      const int64_t rows = tiles.size() - static_cast<int64_t>(outliers.count());
      for (int64_t panel = panels.first; panel < panels.end; ++panel) {
        if (rows > 0) multiply_positions(blocking, packed_.at(packed), rows, panel, inputs, products);
        const Destination target = destination.at(0, packed_.first_column(panel));
        const float* product = products;
        for_each_tile(geometry, blocking, tiles, [&](int64_t index, const TilePlace& place) {
          if (outliers[index]) {
            convolve_directly(geometry, place, input,
                              packed_.at(packed).part_of_panel(panel, 0, taps * channels_), target);
            return;
          }
          const int64_t width = geometry.across.output;
          transforms_.backward(product, blocking.product_stride, packed_.columns_in(panel), place.height,
                               place.width, width, target.at(place.line * width + place.left, 0));
          product += packed_.padded_width(panel);
        });
      }
    });
  }

 private:
  int64_t transformed_planes() const { return std::ssize(filter_transform_) / taps; }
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
    std::array<float, block * taps * widest_panel> panels;
    for (int64_t first = 0; first < channels_; first += block) {
      const int64_t count = std::min(block, channels_ - first);
      pack_transposed(weights + (packed_.first_column(panel) * channels_ + first) * taps, channels_ * taps,
                      {packed_.product, count * taps, packed_.columns_in(panel), panels.data()});
      for (int64_t channel = first; channel < first + count; ++channel) {
        const float* source = panels.data() + (channel - first) * taps * width;
        for (int64_t tap = 0; tap < taps; ++tap)
          std::copy_n(source + tap * width, width, target + (tap * channels_ + channel) * width);
        packed_.product.multiply(
            {.count = transformed_planes(), .depth = taps, .data = filter_transform_.data(), .stride = taps},
            {source, width}, {target + (taps * channels_ + channel) * width, channels_ * width});
      }
    }
  }

  Blocking block(const ImageGeometry& geometry, int threads) const {
    Blocking blocking{};
    blocking.tiles_down = divide_up(geometry.down.output, tile_);
    blocking.tiles_across = divide_up(geometry.across.output, tile_);
    blocking.tiles = geometry.batch * blocking.tiles_down * blocking.tiles_across;
    blocking.threads = threads_for(blocking.tiles * packed_.size(), threads);
    if (blocking.tiles == 0) return blocking;
    blocking.blocks = divide_up(blocking.tiles, max_tiles);
    blocking.column_blocks = 1;
    if (const int64_t even = round_up(blocking.blocks, blocking.threads);
        blocking.tiles >= even * min_tiles) {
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

  // Calls body(index, place) for each of the tiles, where the first has the index 0.
  template <typename Body>
  void for_each_tile(const ImageGeometry& geometry, const Blocking& blocking, Range tiles,
                     const Body& body) const {
    int64_t index = 0;
    for_each_run(tiles, blocking.tiles_across, [&](int64_t tile_line, Range columns) {
      const int64_t image = tile_line / blocking.tiles_down;
      const int64_t top = tile_line % blocking.tiles_down * tile_;
      for (int64_t left = columns.first * tile_; left < columns.end * tile_; left += tile_) {
        body(index++, TilePlace{.image = image,
                                .line = image * geometry.down.output + top,
                                .top = top,
                                .left = left,
                                .height = std::min(tile_, geometry.down.output - top),
                                .width = std::min(tile_, geometry.across.output - left)});
      }
    });
  }

  Outliers transform_inputs(const ImageGeometry& geometry, const Blocking& blocking, Range tiles,
                            const float* input, std::span<const float> importance, float* transformed) const {
    const ImageAxis down = geometry.down;
    const ImageAxis across = geometry.across;
    const int64_t side = tile_ + 2;
    Outliers outliers;
    for_each_tile(geometry, blocking, tiles, [&](int64_t index, const TilePlace& place) {
      const float* image = input + place.image * down.input * across.input * channels_;
      const int64_t top = down.source(place.top, 0);
      const int64_t left = across.source(place.left, 0);
      WinogradPatch patch;
      auto* pixel = patch.data();
      for (int64_t row = top; row < top + side; ++row) {
        for (int64_t column = left; column < left + side; ++column) {
          const bool inside = down.contains(row) && across.contains(column);
          *pixel++ = inside ? image + (row * across.input + column) * channels_ : zeros_.data();
        }
      }
      if (transforms_.forward(patch, importance, transformed, blocking.input_stride) ||
          !has_outlier(patch.data(), {side, 3, place.height}, {side, 3, place.width}, importance)) {
        transformed += padded_channels();
      } else {
        outliers.set(index);
      }
    });
    return outliers;
  }

  void multiply_positions(const Blocking& blocking, const PackedMatrix& packed, int64_t tiles, int64_t panel,
                          const float* inputs, float* products) const {
    const int64_t width = packed_.padded_width(panel);
    const int64_t size = channels_ * width;
    const float* planes = packed.panel_data(panel);
    for (int64_t position = 0; position < positions_; ++position) {
      const float* upcoming =
          planes + (position + 1 < positions_ ? planes_[position + 1] * size : packed.depth * width);
      const int64_t remaining = packed.data + packed.size() - upcoming;
      packed_.product.multiply(
          {.count = tiles,
           .depth = channels_,
           .data = inputs + position * blocking.input_stride,
           .stride = padded_channels()},
          {planes + planes_[position] * size, width, upcoming, std::min(size, remaining)},
          {products + position * blocking.product_stride, width});
    }
  }

  void convolve_directly(const ImageGeometry& geometry, const TilePlace& place, const float* input,
                         const PackedMatrix& filters, const Destination& destination) const {
    for (int64_t line = place.line; line < place.line + place.height; ++line) {
      convolve_tap_by_tap(geometry, {input, channels_}, line, {place.left, place.left + place.width}, filters,
                          destination.at(line * geometry.across.output, 0));
    }
  }

  int64_t tile_;
  int64_t positions_;
  int64_t channels_;
  WinogradTransforms transforms_;
  std::vector<int64_t> planes_;
  std::vector<float> filter_transform_;
  PackedMatrix packed_;  // Its rows are [plane, channel].
  std::vector<float> zeros_;
};

}  // namespace

std::unique_ptr<Convolver> make_winograd_convolver(const Filters& filters, int tile) {
  return std::make_unique<WinogradConvolver>(filters, tile);
}

}  // namespace graphmill::vector
