// TensorFlow's ops on images and boxes in terms of ours, for its importer and for files that still hold them.
#pragma once

#include "ops/compose/term.h"
#include "ops/image/resize.h"

namespace graphmill::compose {

// For a Resize of images [batch, height, width, channels] to [height, width], or for its gradient.
ResizeAttributes image_resizing(Interpolation interpolation, bool align_corners, bool half_pixel_centres);
Term resize_images(Term images, Term size, const ResizeAttributes& attributes);

// NonMaxSuppression of boxes [count, 4] and scores [count]: the int32 indices of the kept ones, and their
// scores.
std::vector<Value*> suppress_boxes(Term boxes, Term scores, Term max_boxes, Term overlap_limit,
                                   Term score_limit, Term sigma);

}  // namespace graphmill::compose
