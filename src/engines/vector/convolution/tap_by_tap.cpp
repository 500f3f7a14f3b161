#include "engines/vector/convolution/tap_by_tap.h"

#include <array>

#include "engines/vector/matrix/matmul.h"

namespace graphmill::vector {

void convolve_tap_by_tap(const ImageGeometry& geometry, const StridedPixels& input, Range pixels,
                         const PackedMatrix& filters, const Destination& destination) {
  const ImageAxis& down = geometry.down;
  const ImageAxis& across = geometry.across;
  const int64_t channels = filters.depth / (down.window * across.window);
  // No tap need reach every pixel, so empty sums start and finish them.
  constexpr int64_t slices = 3;
  const auto add_nothing = [&](int64_t slice) {
    multiply({.count = pixels.size()}, filters, {0, 1},
             destination.at(pixels.first, 0).for_slice(slice, slices));
  };
  add_nothing(0);
  for (int64_t tap = 0; tap < down.window * across.window; ++tap) {
    const Range reached = across.positions_inside(tap % across.window);
    for_each_run(pixels, across.output, [&](int64_t line, Range columns) {
      const int64_t row = down.source(line % down.output, tap / across.window);
      const Range run{std::max(columns.first, reached.first), std::min(columns.end, reached.end)};
      if (!down.contains(row) || run.size() <= 0) return;
      const int64_t stored = line / down.output * down.input + geometry.stored_row(row);
      multiply({.count = run.size(),
                .depth = channels,
                .data = input.data + stored * input.row_stride +
                        across.source(run.first, tap % across.window) * input.stride,
                .stride = across.stride * input.stride},
               filters.part_of_panel(0, tap * channels, channels), {0, 1},
               destination.at(line * across.output + run.first, 0).for_slice(1, slices));
    });
  }
  add_nothing(slices - 1);
}

void convolve_line_by_table(const ImageGeometry& geometry, const StridedPixels& input, const float* zeros,
                            const PackedMatrix& filters, const Destination& destination) {
  constexpr int64_t max_pixels = 4 * tile_rows;
  const ImageAxis& down = geometry.down;
  const ImageAxis& across = geometry.across;
  const int64_t taps = down.window * across.window;
  std::array<const float*, max_tabled_taps * max_pixels> table;
  for (int64_t first = 0; first < across.output; first += max_pixels) {
    const int64_t count = std::min(max_pixels, across.output - first);
    const float** entry = table.data();
    for (int64_t tap_down = 0; tap_down < down.window; ++tap_down) {
      const int64_t row = down.source(0, tap_down);
      for (int64_t tap = 0; tap < across.window; ++tap) {
        for (int64_t pixel = first; pixel < first + count; ++pixel) {
          const int64_t column = across.source(pixel, tap);
          const bool is_inside = down.contains(row) && across.contains(column);
          *entry++ = is_inside ? input.data + row * input.row_stride + column * input.stride : zeros;
        }
      }
    }
    multiply({.count = count, .depth = filters.depth / taps, .table = table.data(), .taps = taps}, filters,
             {0, 1}, destination.at(first, 0));
  }
}

}  // namespace graphmill::vector
