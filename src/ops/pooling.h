// Pooling over any number of spatial axes. Global pooling is a Reduce.
#pragma once

#include "ops/window.h"

namespace graphmill {

struct PoolAttributes {
  Shape taps;
  Window window;
  // Adds a last, partial window, if it starts inside the input or its leading padding.
  bool ceil_mode = false;
  // Whether an average's divisor counts the padding. What ceil_mode adds beyond the padding never counts.
  bool count_padding = false;
  void visit(AttributeVisitor& visitor) {
    visitor.field("taps", taps);
    window.visit(visitor);
    visitor.field("ceil_mode", ceil_mode);
    visitor.field("count_padding", count_padding);
  }
};

namespace ops {
extern const Op max_pool;      // (x), PoolAttributes. Padding never wins, and NaN does.
extern const Op average_pool;  // (x), PoolAttributes.
}  // namespace ops

void register_pooling_ops(OpList& list);

}  // namespace graphmill
