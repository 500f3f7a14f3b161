// TensorFlow's ops on images [batch, height, width, channels] and on boxes [count, 4] of (y1, x1, y2, x2).
// Positions are computed in float32, since its rounding decides which pixel is the nearest.
#pragma once

#include "ops/image/resize.h"

namespace graphmill {

struct ResizeImageAttributes {
  Interpolation interpolation = Interpolation::nearest;
  bool align_corners = false;
  bool half_pixel_centres = false;
  void visit(AttributeVisitor& visitor) {
    visitor.choice("interpolation", interpolation, {"nearest", "linear", "cubic"});
    visitor.field("align_corners", align_corners);
    visitor.field("half_pixel_centres", half_pixel_centres);
  }
};

struct CropAndResizeAttributes {
  bool nearest = false;
  // For positions outside the image.
  float outside = 0;
  void visit(AttributeVisitor& visitor) {
    visitor.field("nearest", nearest);
    visitor.field("outside", outside);
  }
};

namespace ops {
// (images, [height, width]), ResizeImageAttributes. Any type for nearest; otherwise float32.
extern const Op resize_image;
// (images, boxes, each box's image, [height, width]), CropAndResizeAttributes. Boxes run from 0 to 1.
extern const Op crop_and_resize;
// (gradient, the images' [height, width]), ResizeImageAttributes: the gradient of the images. Any float type.
extern const Op resize_image_gradient;
// (gradient, boxes, each box's image, the images' shape), CropAndResizeAttributes: the gradient of the
// images.
extern const Op crop_and_resize_gradient;
// (boxes, scores, most, overlap limit, score limit, sigma): the int32 indices of the boxes that greedy
// non-maximum suppression keeps, and their scores. A positive sigma lowers scores instead of dropping boxes.
extern const Op suppress_boxes;
}  // namespace ops

void register_image_ops(OpList& list);

}  // namespace graphmill
