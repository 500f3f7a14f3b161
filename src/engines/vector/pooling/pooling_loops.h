// The innermost loops of pooling float32 with channels last, and of its gradients.
#pragma once

#include "engines/vector/pooling/window_lines.h"

namespace graphmill::vector {

// Some windows of an output line, and some of their channels.
struct PooledLine {
  PoolKind kind;
  const WindowLines& lines;
  PoolAxis axis;
  int64_t first_position;
  int64_t end_position;
  bool count_padding;
  // What a maximum starts from.
  float floor;
  int64_t pixel_size;
  int64_t channels;
};

// `image` is the whole input, and `pooled` the line's start. Both are moved on to the first channel.
void pool_line(const PooledLine& line, const float* image, float* pooled);

// Adds each window's gradient to its first maximum, or an equal share to each element. Where no number is
// above the floor, the first element wins. The target has the image's layout.
void spread_gradients(const PooledLine& line, const float* image, const float* gradients, float* target);

}  // namespace graphmill::vector
