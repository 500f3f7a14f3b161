// Pooling over up to three axes, a *line* of the output at a time: all positions along the last of them.
#pragma once

#include <array>

#include "engines/vector/pooling/pool_axis.h"

namespace graphmill::vector {

// The lines of the input that the windows of one output line read.
class WindowLines {
 public:
  static bool can_hold(const PoolAttributes& attributes) {
    const std::span<const int64_t> taps = attributes.taps;
    return !taps.empty() && taps.size() <= 3 && element_count(taps.first(taps.size() - 1)) <= capacity;
  }

  // The geometry has three axes. Lines count through all planes.
  WindowLines(const PoolGeometry& geometry, int64_t line, bool count_padding) {
    const PoolAxis& depth = geometry.axes[0];
    const PoolAxis& height = geometry.axes[1];
    const int64_t line_size = geometry.axes[2].input_size * geometry.channels;
    const int64_t layer = line / height.output_size;
    const Reach layers = depth.reach(layer % depth.output_size, count_padding);
    const Reach rows = height.reach(line % height.output_size, count_padding);
    const int64_t first_layer = (layer / depth.output_size * depth.input_size) + layers.first;
    for (int64_t z = 0; z < layers.taps; ++z) {
      const int64_t first_row =
          ((first_layer + (z * depth.window.dilation)) * height.input_size) + rows.first;
      for (int64_t y = 0; y < rows.taps; ++y)
        starts_[count_++] = (first_row + (y * height.window.dilation)) * line_size;
    }
    counted_ = layers.counted_taps * rows.counted_taps;
  }

  // Offsets in the input, which rise.
  std::span<const int64_t> starts() const { return std::span(starts_).first(count_); }
  // The lines that an average divides by.
  int64_t counted() const { return counted_; }

 private:
  static constexpr int64_t capacity = 512;

  std::array<int64_t, capacity> starts_;
  size_t count_ = 0;
  int64_t counted_;
};

}  // namespace graphmill::vector
