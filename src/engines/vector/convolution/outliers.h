// Finds the tiles that Winograd's method would get wrong. Its transforms mix all the pixels under a tile, so
// each output gets the rounding error of the largest, and a NaN or an infinity from any.
//
// A pixel's energy is the sum of its squares, each times its channel's importance. That is the channel's
// share of the filters' squares, so a channel with large values and small weights hides no outlier in
// another.
#pragma once

#include <array>
#include <cmath>
#include <span>

#include "engines/vector/matrix/packing.h"

namespace graphmill::vector {

// Whether a part of a tile has enough of the whole's energy. Errors grow with the root of the ratio, which is
// about 4 for a window in even data, and was at most 108 in a pretrained ResNet-18.
inline bool is_fair_share(float part, float whole) {
  constexpr float largest_ratio = 128;
  return std::isfinite(whole) && whole / largest_ratio <= part;
}

// Fills `importance`, in whole vectors, from filters whose panels start with rows [tap, channel]. If a weight
// is an outlier or not finite, it gives NaN, so that no tile has a fair share anywhere.
void weigh_channels(const PackedMatrix& filters, int64_t taps, int64_t channels, float* importance);

// One axis of a tile.
struct TileAxis {
  int64_t pixels = 1;
  int64_t taps = 1;
  // Those that lie inside the image.
  int64_t outputs = 1;
};

// The energies of one tile. A long filter is cut into pieces, each of which has a patch of its own.
class TileEnergies {
 public:
  // `pixels` are those of a patch, row by row. Every piece has the same outputs.
  void add(const float* const* pixels, const TileAxis& down, const TileAxis& across,
           std::span<const float> importance);
  // Whether some output's window, or the whole tile without each patch's largest pixel, lacks a fair share.
  bool has_outlier() const;

 private:
  float whole_ = 0;
  float without_largest_ = 0;
  std::array<float, 16> windows_{};
  int64_t outputs_ = 0;
};

}  // namespace graphmill::vector
