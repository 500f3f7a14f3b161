// Direct convolution without scratch memory.
#pragma once

#include "engines/vector/convolution/convolver.h"
#include "engines/vector/matrix/packing.h"

namespace graphmill::vector {

// Images whose neighbouring pixels and rows are so many floats apart.
struct StridedPixels {
  const float* data;
  int64_t stride;
  int64_t row_stride;
};

// Takes one product for each tap and line. Taps in the padding are left out, so they take no time, and not
// even an infinite weight makes anything of them.
//
// Gives those `pixels` of the output, which count through the batch. `filters` is a single panel with rows
// [tap, channel], and `destination` is that of pixel 0.
void convolve_tap_by_tap(const ImageGeometry& geometry, const StridedPixels& input, Range pixels,
                         const PackedMatrix& filters, const Destination& destination);

constexpr int64_t max_tabled_taps = 32;

// The same for an output of one line, as a single product, which is faster with few channels or pixels. It
// reads `zeros` for the padding, so the weights must be finite.
void convolve_line_by_table(const ImageGeometry& geometry, const StridedPixels& input, const float* zeros,
                            const PackedMatrix& filters, const Destination& destination);

}  // namespace graphmill::vector
