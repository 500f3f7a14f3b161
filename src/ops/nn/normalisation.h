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

// The axes from `begin` up to `end`.
struct AxisRange {
  int begin;
  int end;
};

// Of LayerNorm and RmsNorm, which normalise over the axes from `axis` on, but for the last `kept_axes`.
struct LayerNormAttributes {
  int64_t axis = -1;
  float epsilon = 1e-5F;
  int64_t kept_axes = 0;

  // Fails unless there is at least one.
  AxisRange axes(int rank) const;
  void visit(AttributeVisitor& visitor) {
    visitor.field("axis", axis);
    visitor.field("epsilon", epsilon);
    visitor.field("kept_axes", kept_axes);
  }
};

// What a parameter that broadcasts to x provably has along some of x's axes. Both ranks are known.
enum class Extent : std::uint8_t { one_element, whole, other };
Extent extent_of(const TensorType& parameter, const TensorType& x, AxisRange axes);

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
extern const Op rms_norm;
extern const Op batch_norm;
extern const Op local_response_norm;
}  // namespace ops

void register_normalisation_ops(OpList& list);

}  // namespace graphmill
