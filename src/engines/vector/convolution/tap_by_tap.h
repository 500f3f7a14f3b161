// Direct convolution as one product for each tap and line. Taps in the padding are left out, so they take no
// time, and not even an infinite weight makes anything of them. It needs no scratch memory.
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

// Gives those `pixels` of the output, which count through the batch. `filters` is a single panel with rows
// [tap, channel], and `destination` is that of pixel 0.
void convolve_tap_by_tap(const ImageGeometry& geometry, const StridedPixels& input, Range pixels,
                         const PackedMatrix& filters, const Destination& destination);

}  // namespace graphmill::vector
