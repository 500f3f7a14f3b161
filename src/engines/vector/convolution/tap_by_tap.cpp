#include "engines/vector/convolution/tap_by_tap.h"

#include "engines/vector/matrix/matmul.h"

namespace graphmill::vector {
namespace {

// The first of the columns, and those after it that have the same taps inside the image.
Range first_run(const ImageAxis& across, Range columns) {
  const Range taps = across.taps_inside(columns.first);
  Range run{columns.first, columns.first + 1};
  for (; run.end < columns.end; ++run.end) {
    const Range next = across.taps_inside(run.end);
    if (next.first != taps.first || next.end != taps.end) break;
  }
  return run;
}

}  // namespace

void convolve_tap_by_tap(const ImageGeometry& geometry, const StridedPixels& input, int64_t line,
                         Range columns, const PackedMatrix& filters, const Destination& destination) {
  const ImageAxis& down = geometry.down;
  const ImageAxis& across = geometry.across;
  const int64_t channels = filters.depth / (down.window * across.window);
  const Range taps_down = down.taps_inside(line % down.output);
  while (columns.size() > 0) {
    const Range run = first_run(across, columns);
    const Range taps_across = across.taps_inside(run.first);
    const int64_t taps = taps_down.size() * taps_across.size();
    const Destination target = destination.at(run.first, 0);
    // Empty sums still get their bias, addend and activation.
    if (taps == 0) multiply({.count = run.size()}, filters, {0, 1}, target);
    for (int64_t index = 0; index < taps; ++index) {
      const int64_t tap_down = taps_down.first + index / taps_across.size();
      const int64_t tap_across = taps_across.first + index % taps_across.size();
      const int64_t row =
          line / down.output * down.input + geometry.stored_row(down.source(line % down.output, tap_down));
      const int64_t pixel = row * across.input + across.source(run.first, tap_across);
      multiply({.count = run.size(),
                .depth = channels,
                .data = input.data + pixel * input.stride,
                .stride = across.stride * input.stride},
               filters.part_of_panel(0, (tap_down * across.window + tap_across) * channels, channels), {0, 1},
               target.for_slice(index, taps));
    }
    columns.first = run.end;
  }
}

}  // namespace graphmill::vector
