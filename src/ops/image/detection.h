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
  void visit(AttributeVisitor& visitor) {
    visitor.field("sizes", sizes);
    visitor.field("scale", scale);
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

namespace ops {
// (x, regions[count, 4] of (x1, y1, x2, y2), each region's image), AlignRegionsAttributes: bilinear samples.
extern const Op align_regions;
// The same inputs, RegionBins: the largest pixel of each bin, or 0 where it has none.
extern const Op pool_regions;
// Gives the int64 (image, class, box) of each box that it keeps, and their scores. A box is two opposite
// corners. A positive sigma lowers the scores of overlapping boxes, where otherwise the overlap limit drops
// them.
extern const Op non_max_suppression;
}  // namespace ops

void register_region_ops(OpList& list);

}  // namespace graphmill
