// Softmax and the normalisation layers. All are for floats.
#pragma once

#include "ir/op.h"

namespace graphmill {

struct SoftmaxAttributes {
  int64_t axis = -1;
  bool logarithm = false;
  void visit(AttributeVisitor& visitor) {
    visitor.field("axis", axis);
    visitor.field("logarithm", logarithm);
  }
};

struct NormAttributes {
  int64_t axis = -1;
  float epsilon = 1e-5F;
  void visit(AttributeVisitor& visitor) {
    visitor.field("axis", axis);
    visitor.field("epsilon", epsilon);
  }
};

// x / (bias + alpha / size * the sum of squares over `size` neighbours on axis 1) ^ beta.
struct LocalResponseNormAttributes {
  int64_t size = 1;
  float alpha = 1e-4F;
  float beta = 0.75F;
  float bias = 1;
  void visit(AttributeVisitor& visitor) {
    visitor.field("size", size);
    visitor.field("alpha", alpha);
    visitor.field("beta", beta);
    visitor.field("bias", bias);
  }
};

namespace ops {
extern const Op softmax;
extern const Op layer_norm;
extern const Op batch_norm;
extern const Op local_response_norm;
}  // namespace ops

void register_normalisation_ops(OpList& list);

}  // namespace graphmill
