// The functions of activation.def, which can run in the epilogue of a matmul or a convolution.
#pragma once

#include "ir/op.h"

namespace graphmill {

enum class ActivationKind : std::uint8_t {
  none,
#define GRAPHMILL_ACTIVATION(Name, name, ...) name,
#include "ops/elementwise/activation.def"
#undef GRAPHMILL_ACTIVATION
};

// ReLU is a clip from 0 to infinity.
struct Activation {
  ActivationKind kind = ActivationKind::none;
  float alpha = 0;
  float beta = 0;

  void visit(AttributeVisitor& visitor);
};

struct ActivationFacts;

struct ActivationDefinition {
  ActivationKind kind;
  std::string_view name;
  const ActivationFacts* facts;
};

// Every kind but `none`, in order.
std::span<const ActivationDefinition> activation_definitions();
const ActivationFacts& facts_of(ActivationKind kind);
// With the parameters that the kind has by default.
Activation usual_activation(ActivationKind kind);

// By the exact formula.
double activate(double x, const Activation& activation);

namespace ops {
extern const Op activate;  // (x), Activation. Floats only.
}  // namespace ops

}  // namespace graphmill
