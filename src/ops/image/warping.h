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
extern const Op grid_sample;
extern const Op deformed_patches;
extern const Op sum_patches;
}  // namespace ops

void register_warping_ops(OpList& list);

}  // namespace graphmill
