#include "ops/compose/images.h"

#include "ops/compose/with_rank.h"
#include "ops/image/detection.h"
#include "ops/shape/axis_lists.h"

namespace graphmill::compose {

ResizeAttributes image_resizing(Interpolation interpolation, bool align_corners, bool half_pixel_centres) {
  if (align_corners && half_pixel_centres)
    fail(ErrorKind::bad_model, "corners cannot be aligned when pixels have half-pixel centres");
  ResizeAttributes attributes{
      .interpolation = interpolation,
      .coordinates = align_corners ? Coordinates::align_corners : Coordinates::asymmetric,
      .axes = {1, 2},
      .copies_same_shape = interpolation != Interpolation::cubic,
      .float32_taps = true};
  if (interpolation == Interpolation::nearest) {
    attributes.rounding = align_corners ? NearestRounding::round_prefer_ceil : NearestRounding::floor;
    if (half_pixel_centres) attributes.coordinates = Coordinates::tf_half_pixel_for_nn;
  } else if (half_pixel_centres) {
    attributes.coordinates = Coordinates::half_pixel;
  }
  if (interpolation == Interpolation::cubic && half_pixel_centres) {
    // Keys' curve.
    attributes.cubic_coefficient = -0.5F;
    attributes.exclude_outside = true;
  }
  return attributes;
}

Term resize_images(Term images, Term size, const ResizeAttributes& attributes) {
  return with_rank(images, 4, "the images").apply(ops::resize, {nullptr, size}, attributes);
}

std::vector<Value*> suppress_boxes(Term boxes, Term scores, Term max_boxes, Term overlap_limit,
                                   Term score_limit, Term sigma) {
  const Term kept = boxes.unsqueeze({0}).apply(
      ops::non_max_suppression,
      {scores.unsqueeze({0, 1}), max_boxes.apply(ops::non_negative), overlap_limit.cast(ElementType::float32),
       score_limit.cast(ElementType::float32), sigma});
  // Of (image, class, box), only the box varies.
  return {kept.at(2, 1).cast(ElementType::int32), kept.output(1)};
}

}  // namespace graphmill::compose
