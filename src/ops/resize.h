// Resampling, as ONNX's Resize defines it.
#pragma once

#include "ir/op.h"

namespace graphmill {

enum class Interpolation : std::uint8_t { nearest, linear, cubic };
enum class Coordinates : std::uint8_t {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  align_corners,
  asymmetric,
  tf_half_pixel_for_nn
};
enum class NearestRounding : std::uint8_t { round_prefer_floor, round_prefer_ceil, floor, ceil };

struct ResizeAttributes {
  Interpolation interpolation = Interpolation::nearest;
  Coordinates coordinates = Coordinates::half_pixel;
  NearestRounding rounding = NearestRounding::round_prefer_floor;
  float cubic_coefficient = -0.75F;
  bool exclude_outside = false;
  // The axes that scales or sizes list. Empty means all.
  Shape axes;

  void visit(AttributeVisitor& visitor) {
    visitor.choice("interpolation", interpolation, {"nearest", "linear", "cubic"});
    visitor.choice("coordinates", coordinates,
                   {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                    "tf_half_pixel_for_nn"});
    visitor.choice("rounding", rounding, {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    visitor.field("cubic_coefficient", cubic_coefficient);
    visitor.field("exclude_outside", exclude_outside);
    visitor.field("axes", axes);
  }
};

// The weight of a tap at a distance of up to 2, in cubic convolution.
double cubic_weight(double coefficient, double distance);

namespace ops {
// (x, scales?, sizes?), ResizeAttributes. Exactly one of the two is given and not empty.
extern const Op resize;
}  // namespace ops

void register_resize_ops(OpList& list);

}  // namespace graphmill
