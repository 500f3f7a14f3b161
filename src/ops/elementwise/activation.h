// The activations that can run in a product's epilogue. All of them keep NaN.
#pragma once

#include "ir/op.h"

namespace graphmill {

enum class ActivationKind : std::uint8_t {
  none,
  clip,        // min(max(x, alpha), beta). ReLU is clip from 0 to infinity.
  leaky_relu,  // x < 0 ? alpha * x : x
  sigmoid,
  tanh,
  silu,          // x * sigmoid(x)
  hard_sigmoid,  // clip(alpha * x + beta, 0, 1)
  hard_swish,    // x * clip(alpha * x + beta, 0, 1)
  gelu,
  gelu_tanh,
};

struct Activation {
  ActivationKind kind = ActivationKind::none;
  float alpha = 0;
  float beta = 0;

  void visit(AttributeVisitor& visitor) {
    visitor.choice("activation", kind,
                   {"none", "clip", "leaky_relu", "sigmoid", "tanh", "silu", "hard_sigmoid", "hard_swish",
                    "gelu", "gelu_tanh"});
    visitor.field("alpha", alpha);
    visitor.field("beta", beta);
  }
};

double activate(double x, const Activation& activation);

namespace ops {
extern const Op activate;  // (x), Activation. Floats only.
}  // namespace ops

void register_activation_ops(OpList& list);

}  // namespace graphmill
