// The innermost loops of the ops that read images at computed positions.
#pragma once

#include <algorithm>

#include "ops/image/warping.h"

namespace graphmill::vector {

// Output points are computed so many at a time. All channels of a point share its taps.
constexpr int block_points = 64;
constexpr int32_t no_pixel = -1;

// One tap of each point of a block, on one axis or on several.
struct alignas(buffer_alignment) BlockTap {
  int32_t pixels[block_points];
  float weights[block_points];
};

// For so many points, from the given one on.
inline void put_term(const ResizeTerm& term, int point, int count, BlockTap& tap) {
  std::fill_n(tap.pixels + point, count, static_cast<int32_t>(term.offset));
  std::fill_n(tap.weights + point, count, static_cast<float>(term.weight));
}

// Below this, a float still has room for halves.
constexpr float farthest_position = 1 << 21;

constexpr int taps_of(Interpolation interpolation) {
  return interpolation == Interpolation::cubic ? 4 : (interpolation == Interpolation::linear ? 2 : 1);
}

// Writes taps_of(interpolation) taps on an axis of `size` pixels. Returns false if a position is NaN or not
// below farthest_position, whose taps are then wrong.
// With padding by zeros, positions may count from `origins`, which are whole numbers.
bool find_grid_taps(const GridSampleAttributes& attributes, const float* positions, const float* origins,
                    int points, int64_t size, BlockTap* taps);
// The tap over some axes and the next one, which has `size` pixels. `result` may be `outer`.
void combine_taps(const BlockTap& outer, const BlockTap& inner, int points, int64_t size, BlockTap& result);

// Adds weighted pixels to the points of a block, or takes the largest of them.
struct Blend {
  std::span<const BlockTap> taps;
  int points = 0;
  int64_t channels = 0;
  bool takes_max = false;
  // Either a pixel's channels or a channel's pixels lie together, on both sides. The strides are of the
  // others.
  bool channels_last = false;
  const float* source = nullptr;
  int64_t source_stride = 0;
  float* target = nullptr;
  int64_t target_stride = 0;
  // For each point. Without `starts` the target's elements are continued.
  const float* starts = nullptr;
  const float* final_factors = nullptr;
};

void blend_taps(const Blend& blend);

// The reverse: adds each point's channels, times the factor, to its taps' pixels in a row.
void spread_pixels(const float* source, int points, int64_t channels, std::span<const BlockTap> taps,
                   float factor, float* row);

// Adds rows of consecutive elements to rows whose elements lie `step` apart.
struct LatticeSum {
  const float* source;
  int64_t source_stride;
  float* target;
  int64_t target_stride;
  int64_t step;
  int64_t rows;
  int64_t columns;
};

void add_to_lattice(const LatticeSum& sum);

}  // namespace graphmill::vector
