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

// From a coordinate of the grid to pixels, in T, whose rounding decides which pixel is the nearest.
template <typename T>
T grid_position(T coordinate, int64_t size, bool align_corners) {
  const T ratio = coordinate + 1;
  return align_corners ? ratio / 2 * (static_cast<T>(size) - 1) : ((ratio * static_cast<T>(size)) - 1) / 2;
}

// The pixels around a position, on an axis of that size.
ResizeTerms grid_terms(const GridSampleAttributes& attributes, int64_t size, double position);

namespace ops {
extern const Op grid_sample;
extern const Op deformed_patches;
extern const Op sum_patches;
}  // namespace ops

void register_warping_ops(OpList& list);

}  // namespace graphmill
