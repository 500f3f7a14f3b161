// Ops that read or write images [batch, channels, spatial...] at positions that other inputs give.
#pragma once

#include "ops/image/resize.h"
#include "ops/nn/pooling.h"

namespace graphmill {

enum class GridPadding : std::uint8_t { zeros, border, reflection };

struct GridSampleAttributes {
  Interpolation interpolation = Interpolation::linear;
  GridPadding padding = GridPadding::zeros;
  // Whether -1 and 1 are the centres of the outermost pixels, and not their outer edges.
  bool align_corners = false;
  void visit(AttributeVisitor& visitor) {
    visitor.choice("interpolation", interpolation, {"nearest", "linear", "cubic"});
    visitor.choice("padding", padding, {"zeros", "border", "reflection"});
    visitor.field("align_corners", align_corners);
  }
};

namespace ops {
// (x, grid[batch, spatial..., axes]), GridSampleAttributes. A point lists its last axis first, from -1 to 1.
extern const Op grid_sample;
// (x, offsets[batch, groups * taps * axes, windows...], mask[batch, groups * taps, windows...]?),
// PoolAttributes: [batch, channels * taps, windows...], with each tap moved by its offset and scaled by its
// mask.
extern const Op deformed_patches;
// (columns[batch, channels * taps, windows], image sizes, window sizes), Window: adds the windows up to
// images.
extern const Op sum_patches;
}  // namespace ops

void register_warping_ops(OpList& list);

}  // namespace graphmill
