// Ops that only gradients need, and that cannot be composed of others without losing speed or static shapes.
#pragma once

#include "ops/nn/window.h"

namespace graphmill {

struct ReluGradientAttributes {
  // The slope where x is not positive.
  float leak = 0;
  void visit(AttributeVisitor& visitor) { visitor.field("leak", leak); }
};

namespace ops {
// (gradient, x), ReluGradientAttributes: gradient * (x > 0 ? 1 : leak), with broadcasting.
extern const Op relu_gradient;
// (x, gradient of the convolution's output, sizes), Window: the gradient of the filters. The sizes are its
// shape, [taps..., in / groups, out], and so tell the number of groups.
extern const Op conv_filter_gradient;
// (x, shape), internal: sums over the axes along which that shape would be broadcast to the shape of x.
extern const Op sum_to_shape;
}  // namespace ops

void register_gradient_ops(OpList& list);

}  // namespace graphmill
