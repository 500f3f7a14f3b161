// A tile is eight inputs on a line, and gives 9 - taps outputs. Each of its eight transformed positions is
// one product of [tiles, channels] by [channels, filters]. Both transforms are small products too.
#include "engines/vector/matrix/line_winograd.h"

#include <array>
#include <numeric>

#include "engines/vector/matrix/packing.h"
#include "engines/vector/matrix/row_product.h"

namespace graphmill::vector {
namespace {

constexpr int positions = 8;
// The polynomials are evaluated at these, and at infinity.
constexpr std::array<double, positions - 1> points = {0, 1, -1, 2, -2, 0.5, -0.5};
constexpr int square = positions * positions;
constexpr int at_infinity = positions - 1;

int64_t tile_outputs(const Filters& filters) {
  return positions + 1 - filters.taps();
}

struct Transforms {
  explicit Transforms(const Filters& filters) {
    for (int position = 0; position < positions; ++position) {
      // The inputs are weighted by the coefficients of the polynomial whose roots are the other points.
      std::array<double, positions> polynomial = {1};
      double scale = 1;
      for (int other = 0; other < at_infinity; ++other) {
        if (other == position) continue;
        for (int power = positions - 1; power >= 0; --power)
          polynomial[power] = (power > 0 ? polynomial[power - 1] : 0) - points[other] * polynomial[power];
        if (position != at_infinity) scale /= points[position] - points[other];
      }
      std::ranges::copy(polynomial, inputs.begin() + position * positions);
      if (position == at_infinity) continue;
      double value = 1;
      for (int power = 0; power < positions; ++power, value *= points[position]) {
        taps[position][power] = scale * value;
        outputs[power * positions + position] = static_cast<float>(value);
      }
    }
    taps[at_infinity][filters.taps() - 1] = 1;
    outputs[(tile_outputs(filters) - 1) * positions + at_infinity] = 1;
  }

  // [position, input], [position, tap] and [output, position].
  std::array<float, square> inputs = {};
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
        count(std::min(tiles, round_up(divide_up(tiles, 6 * tile_rows), threads))),
        input_stride(stride_for(weights.depth / positions)),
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
        packed_{best_panel_product(), positions * filters.channels, filters.count},
        direct_(make_direct_convolver(filters)) {}

  int64_t packed_floats() const override { return direct_offset() + direct_->packed_floats(); }

  void pack(const float* weights, float* packed) const override {
    direct_->pack(weights, packed + direct_offset());
    std::fill_n(packed, direct_offset(), 0.0F);
    const int64_t taps = filters_.taps();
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
      for (int64_t index = 0; index < tiles.size(); ++index) {
        transform_input(lines, tiles.first + index, input,
                        {inputs + index * filters_.channels, blocks.input_stride});
      }
      for (int64_t panel = 0; panel < packed_.panels(); ++panel) {
        multiply_positions(blocks, packed_.at(packed), tiles.size(), panel, inputs, products);
        for (int64_t index = 0; index < tiles.size(); ++index) {
          transform_product(lines, tiles.first + index,
                            {products + index * packed_.padded_width(panel), positions,
                             packed_.columns_in(panel), blocks.product_stride},
                            destination.at(0, packed_.first_column(panel)));
        }
      }
    });
  }

 private:
  struct Place {
    int64_t line;
    // Of the tile's first output, on the axis.
    int64_t position;
  };

  int64_t direct_offset() const { return align_up(packed_.size() * sizeof(float)) / sizeof(float); }

  bool pays(const Lines& lines) const {
    const bool has_plain_sides = lines.beside.padding == 0 && lines.beside.input == lines.beside.output;
    return has_plain_sides && line_winograd_pays(filters_, lines.count, lines.length);
  }

  Place place_of(const Lines& lines, int64_t tile) const {
    const int64_t phase = tile / lines.tiles_each;
    return {phase / lines.phases,
            phase % lines.phases + tile % lines.tiles_each * tile_outputs(filters_) * lines.along.dilation};
  }

  // Padding is left out of the sums.
  void transform_input(const Lines& lines, int64_t tile, const float* input,
                       const Destination& target) const {
    const auto [line, position] = place_of(lines, tile);
    ImageAxis patch = lines.along;
    patch.window = positions;
    const Range inside = patch.taps_inside(position);
    const int64_t first = inside.size() > 0 ? patch.source(position, inside.first) : 0;
    const int64_t pixel = lines.start_of(line, patch.input) + first * lines.step;
    multiply_rows({transforms_.inputs.data() + inside.first, positions, inside.size(), positions},
                  {input + pixel * filters_.channels, inside.size(), filters_.channels,
                   patch.dilation * lines.step * filters_.channels},
                  target);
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
                               .stride = channels},
                              {weights, width, weights + size, std::min(size, remaining)},
                              {products + position * blocks.product_stride, width});
    }
  }

  void transform_product(const Lines& lines, int64_t tile, const StridedMatrix& products,
                         const Destination& destination) const {
    const auto [line, position] = place_of(lines, tile);
    const ImageAxis& along = lines.along;
    if (position >= along.output) return;
    const int64_t count =
        std::min(tile_outputs(filters_), divide_up(along.output - position, along.dilation));
    Destination target = destination.at(lines.start_of(line, along.output) + position * lines.step, 0);
    target.stride *= along.dilation * lines.step;
    multiply_rows({transforms_.outputs.data(), count, positions, positions}, products, target);
  }

  Filters filters_;
  Transforms transforms_;
  PackedMatrix packed_;  // Its rows are [position, channel].
  std::unique_ptr<Convolver> direct_;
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
