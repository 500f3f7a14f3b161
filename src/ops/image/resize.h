// Resampling along any axes, and its gradient.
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
  tf_half_pixel_for_nn,
  tf_crop_and_resize
};
enum class NearestRounding : std::uint8_t { round_prefer_floor, round_prefer_ceil, floor, ceil };

// How sizes are met: exactly, or with one scale for all listed axes.
enum class AspectRatio : std::uint8_t { stretch, not_larger, not_smaller };

struct ResizeAttributes {
  Interpolation interpolation = Interpolation::nearest;
  Coordinates coordinates = Coordinates::half_pixel;
  NearestRounding rounding = NearestRounding::round_prefer_floor;
  float cubic_coefficient = -0.75F;
  bool exclude_outside = false;
  // The axes that scales or sizes list. Empty means all.
  Shape axes;
  // Widens the filter on axes that shrink.
  bool antialias = false;
  AspectRatio aspect_ratio = AspectRatio::stretch;
  // What tf_crop_and_resize gives for positions outside the input.
  float outside = 0;
  // Whether scales too near 1 to change any size give a copy, and do not sample.
  bool copies_same_shape = false;
  // Computes positions and weights in float32, whose rounding then decides which element is the nearest.
  // Cubic weights come in steps of 1/1024, and taps of weight zero are read too. Only for stretching to
  // sizes.
  bool float32_taps = false;

  void visit(AttributeVisitor& visitor) {
    visitor.choice("interpolation", interpolation, {"nearest", "linear", "cubic"});
    visitor.choice("coordinates", coordinates,
                   {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                    "tf_half_pixel_for_nn", "tf_crop_and_resize"});
    visitor.choice("rounding", rounding, {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    visitor.field("cubic_coefficient", cubic_coefficient);
    visitor.field("exclude_outside", exclude_outside);
    visitor.field("axes", axes);
    visitor.field("antialias", antialias);
    visitor.choice("aspect_ratio", aspect_ratio, {"stretch", "not_larger", "not_smaller"});
    visitor.field("outside", outside);
    visitor.field("copies_same_shape", copies_same_shape);
    visitor.field("float32_taps", float32_taps);
  }
};

// The weight of a tap at a distance of up to 2, in cubic convolution.
double cubic_weight(double coefficient, double distance);

// One axis of a Resize on real inputs.
struct ResizeAxis {
  int64_t input_size;
  int64_t output_size;
  // Unset where it is the ratio of the sizes.
  std::optional<double> scale;
  // The part that tf_crop_and_resize keeps.
  double start = 0;
  double end = 1;
  // Such an axis is sampled even if its size stays.
  bool has_float32_taps = false;

  bool changes() const {
    return input_size != output_size || scale.value_or(1) != 1 || start != 0 || end != 1 || has_float32_taps;
  }
};
using ResizeAxes = absl::InlinedVector<ResizeAxis, 8>;
ResizeAxes resize_axes(const KernelContext& context);
// Those of the Resize that a ResizeGradient belongs to. They depend on shapes alone.
ResizeAxes resize_gradient_axes(const KernelContext& context);

// An output element is a weighted sum of input elements.
struct ResizeTerm {
  int64_t offset;
  double weight;
};
// Without antialiasing, an axis gives no more.
constexpr int max_resize_terms = 4;
using ResizeTerms = absl::InlinedVector<ResizeTerm, max_resize_terms>;

// The terms along one axis, whose offsets are positions on it. There are none outside a cropped input.
ResizeTerms resize_terms(const ResizeAttributes& attributes, const ResizeAxis& axis, int64_t position);
// The same in a buffer, which has room for most_resize_terms. Returns their number.
int write_resize_terms(const ResizeAttributes& attributes, const ResizeAxis& axis, int64_t position,
                       ResizeTerm* terms);
// For any scale that leads from one size to the other.
int64_t most_resize_terms(const ResizeAttributes& attributes, int64_t input_size, int64_t output_size);
// The terms over some axes and the next one, which has `size` positions.
void combine_terms(std::span<const ResizeTerm> outer, const ResizeTerms& inner, int64_t size,
                   std::vector<ResizeTerm>& result);

namespace ops {
extern const Op resize;
extern const Op resize_gradient;
}  // namespace ops

void register_resize_ops(OpList& list);

}  // namespace graphmill
