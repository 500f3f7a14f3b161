// The innermost loops of resizing.
#pragma once

#include <cstdint>
#include <span>

namespace graphmill::vector {

struct WeightedRun {
  const float* source;
  float weight;
};

// target[i] is the weighted sum of each run's source[i].
void blend_runs(const WeightedRun* runs, int run_count, float* target, std::int64_t count);

// What the output positions of an axis read. Each has room for `pitch` taps.
struct AxisTaps {
  std::int64_t positions;
  std::int64_t pitch;
  std::int32_t* counts;
  std::int32_t* sources;
  float* weights;
};

// Resamples a row of pixels that have many channels.
void blend_pixels(const float* source, const AxisTaps& taps, std::int64_t channels, float* target);

// The entries of a LaneTaps for each tap are a multiple of this.
constexpr std::int64_t lane_taps_step = 16;
// A weight of +0 still passes NaN on.
constexpr float no_tap = -0.0F;

// What each float of a row reads, for pixels that have few channels. The tables are [taps, pitch].
struct LaneTaps {
  std::int64_t input_floats;
  std::int64_t output_floats;
  std::int64_t pitch;
  int taps;
  std::int32_t* offsets;
  // Null for a copy of the one tap.
  float* weights;
  // Room for as many entries as the offsets have. find_windows fills this and the next.
  std::int32_t* windows;
  int window_vectors = 0;
};

// Where each vector of offsets lies within a few vectors of the source, shuffles can replace a gather.
void find_windows(LaneTaps& taps);
// Writes consecutive rows, and passes over those without a source.
void blend_lanes(std::span<const void* const> sources, const LaneTaps& taps, float* target);

}  // namespace graphmill::vector
