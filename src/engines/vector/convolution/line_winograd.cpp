// A tile is eight inputs on a line, and gives 9 - taps outputs. Each of its eight transformed positions is
// one product of [tiles, channels] by [channels, filters]. The backward transform is a small product too.
// Tiles with an outlier are convolved directly.
#include "engines/vector/convolution/line_winograd.h"

#include <array>
#include <bitset>
#include <numeric>
#include <vector>

#include "engines/vector/convolution/outliers.h"
#include "engines/vector/convolution/tap_by_tap.h"
#include "engines/vector/convolution/winograd_transforms.h"
#include "engines/vector/matrix/packing.h"
#include "engines/vector/matrix/row_matmul.h"

namespace graphmill::vector {
namespace {

constexpr int positions = line_winograd_points.size() + 1;
constexpr int square = positions * positions;
constexpr int at_infinity = positions - 1;
constexpr int64_t max_line_tiles = 6 * tile_rows;

int64_t tile_outputs(const Filters& filters) {
  return positions + 1 - filters.taps();
}

struct Transforms {
  explicit Transforms(const Filters& filters) {
    for (int position = 0; position < at_infinity; ++position) {
      const double point = line_winograd_points[position];
      double scale = 1;
      for (const double other : line_winograd_points) scale /= other == point ? 1 : point - other;
      double value = 1;
      for (int power = 0; power < positions; ++power, value *= point) {
        taps[position][power] = scale * value;
        outputs[power * positions + position] = static_cast<float>(value);
      }
    }
    taps[at_infinity][filters.taps() - 1] = 1;
    outputs[(tile_outputs(filters) - 1) * positions + at_infinity] = 1;
  }

  // [position, tap] and [output, position].
  std::array<std::array<double, positions>, positions> taps = {};
  std::array<float, square> outputs = {};
};

// The images as lines along the filters' axis. With dilation, a line is several that interleave.
struct Lines {
  Lines(const ImageGeometry& geometry, const Filters& filters)
      : along(filters.height > 1 ? geometry.down : geometry.across),
        beside(filters.height > 1 ? geometry.across : geometry.down),
        step(filters.height > 1 ? beside.output : 1),
        phases(std::min(along.dilation, along.output)),
        count(geometry.batch * beside.output * phases),
        length(divide_up(along.output, along.dilation)),
        tiles_each(divide_up(length, tile_outputs(filters))) {}

  // Where a line of the image starts, in pixels, if its axis has that size.
  int64_t start_of(int64_t line, int64_t size) const { return line / step * size * step + line % step; }

  ImageAxis along;
  ImageAxis beside;
  // In pixels, between neighbours on the axis.
  int64_t step;
  int64_t phases;
  int64_t count;
  int64_t length;
  int64_t tiles_each;
};

// A task takes a block of tiles through all three stages while they are in its cache.
struct Blocks {
  Blocks(const Lines& lines, const PackedMatrix& weights, int all_threads)
      : tiles(lines.count * lines.tiles_each),
        threads(threads_for(tiles * weights.size(), all_threads)),
        count(std::min(tiles, round_up(divide_up(tiles, max_line_tiles), threads))),
        input_stride(stride_for(round_up(weights.depth / positions, weights.product.lanes))),
        product_stride(stride_for(weights.padded_width(0))) {}

  // An odd number of cache lines keeps the positions of a tile from competing for the same cache sets.
  int64_t stride_for(int64_t width) const { return round_up(divide_up(tiles, count) * width, 32) + 16; }
  int64_t slot_floats() const { return positions * (input_stride + product_stride); }

  int64_t tiles;
  int threads;
  int64_t count;
  // From one position to the next, in the transformed inputs and in their products with one panel.
  int64_t input_stride;
  int64_t product_stride;
};

class LineWinogradConvolver final : public Convolver {
 public:
  explicit LineWinogradConvolver(const Filters& filters)
      : filters_(filters),
        transforms_(filters),
        forward_(best_line_winograd_transform()),
        packed_{best_panel_matmul(), positions * filters.channels, filters.count},
        direct_(make_direct_convolver(filters)),
        zeros_(filters.channels) {}

  // The transformed filters, the channels' importance, and the direct method's weights.
  int64_t packed_floats() const override { return direct_offset() + direct_->packed_floats(); }

  void pack(const float* weights, float* packed) const override {
    direct_->pack(weights, packed + direct_offset());
    std::fill_n(packed, direct_offset(), 0.0F);
    const int64_t taps = filters_.taps();
    weigh_channels(direct_filters(packed), taps, filters_.channels, packed + packed_.size());
    for (int64_t panel = 0; panel < packed_.panels(); ++panel) {
      const int64_t width = packed_.padded_width(panel);
      for (int64_t row = 0; row < packed_.depth; ++row) {
        const auto& factors = transforms_.taps[row / filters_.channels];
        const float* source =
            weights + (packed_.first_column(panel) * filters_.channels + row % filters_.channels) * taps;
        float* target = packed_.at(packed).panel_data(panel) + row * width;
        for (int64_t column = 0; column < packed_.columns_in(panel); ++column) {
          const float* filter = source + column * filters_.channels * taps;
          target[column] =
              static_cast<float>(std::inner_product(filter, filter + taps, factors.begin(), 0.0));
        }
      }
    }
  }

  size_t scratch_bytes(const ImageGeometry& geometry, int threads) const override {
    const Lines lines(geometry, filters_);
    if (!pays(lines)) return direct_->scratch_bytes(geometry, threads);
    const Blocks blocks(lines, packed_, threads);
    return slots_for(blocks.threads, blocks.count, threads) * blocks.slot_floats() * sizeof(float);
  }

  void run(const ImageGeometry& geometry, const float* packed, const float* input,
           const Destination& destination, void* scratch, Workers& workers) const override {
    const Lines lines(geometry, filters_);
    if (!pays(lines))
      return direct_->run(geometry, packed + direct_offset(), input, destination, scratch, workers);
    const Blocks blocks(lines, packed_, workers.count());
    run_tasks(workers, blocks.threads, blocks.count, [&](int64_t task, int slot) {
      const Range tiles = share_of(blocks.tiles, blocks.count, task);
      float* inputs = static_cast<float*>(scratch) + slot * blocks.slot_floats();
      float* products = inputs + positions * blocks.input_stride;
      // Only the tiles without an outlier get a row in the products.
      std::bitset<max_line_tiles> outliers;
      std::array<Place, max_line_tiles> places;
      int64_t rows = 0;
      for (int64_t index = 0; index < tiles.size(); ++index) {
        places[index] = place_of(lines, tiles.first + index);
        if (places[index].outputs == 0) continue;
        outliers[index] = !transform_input(lines, places[index], input,
                                           std::span(packed + packed_.size(), filters_.channels),
                                           inputs + rows * padded_channels(), blocks.input_stride);
        if (!outliers[index]) ++rows;
      }
      for (int64_t panel = 0; panel < packed_.panels(); ++panel) {
        if (rows > 0) multiply_positions(blocks, packed_.at(packed), rows, panel, inputs, products);
        StridedMatrix product{products, positions, packed_.columns_in(panel), blocks.product_stride};
        for (int64_t index = 0; index < tiles.size(); ++index) {
          const Place& place = places[index];
          if (place.outputs == 0) continue;
          const Destination target =
              destination_of(lines, place, destination.at(0, packed_.first_column(panel)));
          if (outliers[index]) {
            const PackedMatrix filters = direct_filters(packed);
            convolve_directly(lines, place, input, filters.part_of_panel(panel, 0, filters.depth), target);
          } else {
            multiply_rows({transforms_.outputs.data(), place.outputs, positions, positions}, product, target);
            product.data += packed_.padded_width(panel);
          }
        }
      }
    });
  }

 private:
  struct Place {
    int64_t line;
    // Of the tile's first output, on the axis.
    int64_t position;
    // How many of its outputs exist. In a short phase that may be none.
    int64_t outputs;
  };

  int64_t padded_channels() const { return round_up(filters_.channels, packed_.product.lanes); }
  int64_t direct_offset() const {
    return align_up((packed_.size() + padded_channels()) * sizeof(float)) / sizeof(float);
  }
  PackedMatrix direct_filters(const float* packed) const {
    return PackedMatrix{packed_.product, filters_.taps() * filters_.channels, filters_.count}.at(
        packed + direct_offset());
  }

  bool pays(const Lines& lines) const {
    const bool has_plain_sides = lines.beside.padding == 0 && lines.beside.input == lines.beside.output;
    return has_plain_sides && line_winograd_pays(filters_, lines.count, lines.length);
  }

  Place place_of(const Lines& lines, int64_t tile) const {
    const int64_t phase = tile / lines.tiles_each;
    const ImageAxis& along = lines.along;
    const int64_t position =
        phase % lines.phases + tile % lines.tiles_each * tile_outputs(filters_) * along.dilation;
    const int64_t outputs = divide_up(along.output - position, along.dilation);
    return {phase / lines.phases, position, std::clamp<int64_t>(outputs, 0, tile_outputs(filters_))};
  }

  StridedPixels input_of(const Lines& lines, const Place& place, const float* input) const {
    return {input + lines.start_of(place.line, lines.along.input) * filters_.channels,
            lines.step * filters_.channels};
  }

  // With a row for each of the tile's outputs.
  static Destination destination_of(const Lines& lines, const Place& place, const Destination& whole) {
    Destination target =
        whole.at(lines.start_of(place.line, lines.along.output) + place.position * lines.step, 0);
    target.stride *= lines.along.dilation * lines.step;
    return target;
  }

  // Returns false if the tile has an outlier.
  bool transform_input(const Lines& lines, const Place& place, const float* input,
                       std::span<const float> importance, float* transformed, int64_t stride) const {
    const StridedPixels line = input_of(lines, place, input);
    WinogradPatch patch;
    for (int index = 0; index < positions; ++index) {
      const int64_t source = lines.along.source(place.position, index);
      patch[index] = lines.along.contains(source) ? line.data + source * line.stride : zeros_.data();
    }
    return forward_(patch, importance, transformed, stride) ||
           !has_outlier(patch.data(), {}, {positions, filters_.taps(), place.outputs}, importance);
  }

  void multiply_positions(const Blocks& blocks, const PackedMatrix& packed, int64_t tiles, int64_t panel,
                          const float* inputs, float* products) const {
    const int64_t channels = filters_.channels;
    const int64_t width = packed.padded_width(panel);
    const int64_t size = channels * width;
    const float* weights = packed.panel_data(panel);
    for (int64_t position = 0; position < positions; ++position, weights += size) {
      const int64_t remaining = packed.data + packed.size() - (weights + size);
      packed.product.multiply({.count = tiles,
                               .depth = channels,
                               .data = inputs + position * blocks.input_stride,
                               .stride = padded_channels()},
                              {weights, width, weights + size, std::min(size, remaining)},
                              {products + position * blocks.product_stride, width});
    }
  }

  // The tile's outputs are those of a convolution whose stride is the dilation.
  void convolve_directly(const Lines& lines, const Place& place, const float* input,
                         const PackedMatrix& filters, const Destination& destination) const {
    ImageAxis axis = lines.along;
    axis.stride = axis.dilation;
    axis.padding -= place.position;
    convolve_tap_by_tap({1, {}, axis}, input_of(lines, place, input), 0, {0, place.outputs}, filters,
                        destination);
  }

  Filters filters_;
  Transforms transforms_;
  ForwardTransform forward_;
  PackedMatrix packed_;  // Its rows are [position, channel].
  std::unique_ptr<Convolver> direct_;
  std::vector<float> zeros_;
};

}  // namespace

bool suits_line_winograd(const Filters& filters) {
  // Longer filters would leave a tile few outputs, and lose more digits.
  const bool is_line =
      std::min(filters.height, filters.width) == 1 && filters.taps() >= 3 && filters.taps() <= 5;
  return is_line && filters.groups == 1 && filters.channels >= 32 && filters.count >= 32;
}

bool line_winograd_pays(const Filters& filters, int64_t lines, int64_t length) {
  // In multiplications. Reading a weight from memory takes as long as about ten, and the transforms run at
  // half the speed of the products.
  const auto weights = static_cast<double>(filters.channels * filters.count);
  const auto cost = [&](double rows, int64_t taps) { return std::max(rows, 10.0) * taps * weights; };
  const int64_t outputs = tile_outputs(filters);
  const double tiles = static_cast<double>(lines) * divide_up(length, outputs);
  const double transforms = 2 * tiles * positions * (positions * filters.channels + outputs * filters.count);
  return cost(tiles, positions) + transforms <
         0.9 * cost(static_cast<double>(lines) * length, filters.taps());
}

std::unique_ptr<Convolver> make_line_winograd_convolver(const Filters& filters) {
  return std::make_unique<LineWinogradConvolver>(filters);
}

}  // namespace graphmill::vector
