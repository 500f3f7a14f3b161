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
extern const Op relu_gradient;
extern const Op conv_filter_gradient;
extern const Op sum_to_shape;
}  // namespace ops

void register_gradient_ops(OpList& list);

}  // namespace graphmill
