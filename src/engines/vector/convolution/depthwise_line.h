// The leaf loop of depthwise convolution: a run of output pixels on one line. It also serves groups of a few
// channels, which lie side by side in a vector. There is then a turn for each channel of a group, and in turn
// t lane i reads lane i ^ t. So no lane ever meets a value of another group, not even to multiply it by zero.
#pragma once

#include <span>

#include "engines/vector/convolution/convolver.h"

namespace graphmill::vector {

struct DepthwiseLine {
  ImageAxis across;
  int64_t channels = 0;
  int64_t turns = 1;       // A power of two, and at most the number of lanes.
  int64_t multiplier = 1;  // So many neighbouring channels of the output read the same input.
  const float* input = nullptr;
  int64_t image_floats = 0;
  // The rows of the window that lie inside the image: where the first starts, their number, and the distance
  // between them. They go on at the start of an image that is kept as a ring.
  int64_t first_row = 0;
  int64_t rows = 0;
  int64_t row_stride = 0;
  // [row, turn, tap, channel] from that first row on, with the channels padded to whole vectors.
  const float* weights = nullptr;
  // The rows that only the next line reads, where they would come from memory.
  std::span<const float> upcoming;
};

struct DepthwiseLeaf {
  int64_t lanes;
  // `destination` starts at the line's first pixel.
  void (*convolve)(const DepthwiseLine& line, Range pixels, const Destination& destination);
};

DepthwiseLeaf best_depthwise_leaf();

}  // namespace graphmill::vector
