// The leaf loops of Winograd convolution, which take one tile into and out of the transformed domain.
#pragma once

#include <array>
#include <span>

#include "engines/vector/matrix/destination.h"

namespace graphmill::vector {

// F(2,3) evaluates its polynomials at 0, 1, -1 and infinity, and F(4,3) at 0, plus and minus these two, and
// infinity. They take no more operations than the usual 1 and 2, and lose fewer digits.
constexpr float winograd_near_point = 0.625F;
constexpr float winograd_far_point = 1.5F;

// Along one axis, a tile is eight pixels. The polynomials are evaluated at these, and at infinity.
constexpr std::array<float, 7> line_winograd_points = {0, 1, -1, 2, -2, 0.5F, -0.5F};

// The input pixels under a tile, row by row. A square's side is two pixels longer than the tile's.
using WinogradPatch = std::array<const float*, 36>;

// Transformed values hold channels in whole vectors, at positions that are `stride` apart. On its way this
// makes a quick test with the channels' `importance`, and returns true if that rules out an outlier.
using ForwardTransform = bool (*)(const WinogradPatch& patch, std::span<const float> importance,
                                  float* transformed, int64_t stride);

struct WinogradTransforms {
  ForwardTransform forward;
  // Writes the `height` by `width` pixels of the tile that lie inside an image `image_width` wide.
  void (*backward)(const float* transformed, int64_t stride, int64_t channels, int64_t height, int64_t width,
                   int64_t image_width, const Destination& destination);
};

WinogradTransforms best_winograd_transforms(int tile);
ForwardTransform best_line_winograd_transform();

}  // namespace graphmill::vector
