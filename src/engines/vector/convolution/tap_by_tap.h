// Direct convolution of a few pixels, as one product for each tap. Taps in the padding are left out, so not
// even an infinite weight makes anything of them. It needs no scratch memory.
#pragma once

#include "engines/vector/convolution/convolver.h"
#include "engines/vector/matrix/packing.h"

namespace graphmill::vector {

// Images whose neighbouring pixels are `stride` floats apart.
struct StridedPixels {
  const float* data;
  int64_t stride;
};

// Gives `columns` of one line of the output, where lines count through the batch. `filters` is a single panel
// with rows [tap, channel], and `destination` is that of the line's first pixel.
void convolve_tap_by_tap(const ImageGeometry& geometry, const StridedPixels& input, int64_t line,
                         Range columns, const PackedMatrix& filters, const Destination& destination);

}  // namespace graphmill::vector
