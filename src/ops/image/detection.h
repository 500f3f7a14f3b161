// The ops of object detection: pooling regions of images [batch, channels, height, width], and choosing
// boxes.
#pragma once

#include "ir/op.h"

namespace graphmill {

struct RegionBins {
  // The height and the width of the result.
  Shape sizes = {1, 1};
  // From the regions' coordinates to pixels.
  float scale = 1;
  // Of the images and of the result.
  bool channels_last = false;
  void visit(AttributeVisitor& visitor) {
    visitor.field("sizes", sizes);
    visitor.field("scale", scale);
    visitor.field("channels_last", channels_last);
  }
};

struct AlignRegionsAttributes {
  RegionBins bins;
  // On each axis of a bin. With 0, one for each pixel that it spans.
  int64_t samples = 0;
  // Takes the largest weighted pixel of any sample, and not the mean of the samples.
  bool takes_max = false;
  // Otherwise pixel centres are whole numbers, and a region spans at least one pixel.
  bool half_pixel = true;
  void visit(AttributeVisitor& visitor) {
    bins.visit(visitor);
    visitor.field("samples", samples);
    visitor.field("max", takes_max);
    visitor.field("half_pixel", half_pixel);
  }
};

// The optional inputs of NonMaxSuppression, checked.
struct SuppressionLimits {
  explicit SuppressionLimits(const KernelContext& context);

  // Of each image and class.
  int64_t max_boxes;
  // A box with more is hidden.
  double overlap;
  // A box must have more.
  std::optional<double> score;
  float sigma;
};

namespace ops {
extern const Op align_regions;
extern const Op pool_regions;
extern const Op non_max_suppression;
}  // namespace ops

void register_region_ops(OpList& list);

}  // namespace graphmill
