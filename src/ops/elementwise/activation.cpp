#include "ops/elementwise/activation.h"

#include "ops/common/type_rules.h"
#include "ops/elementwise/plain_definitions.h"

namespace graphmill {
namespace {

constexpr ActivationDefinition activation_table[] = {
#define GRAPHMILL_ACTIVATION(Name, kind_name, ...) \
  {.kind = ActivationKind::kind_name, .name = #Name, .facts = &plain::Name::facts},
#include "ops/elementwise/activation.def"
#undef GRAPHMILL_ACTIVATION
};

template <typename Definition>
double exact_activation(double x, const Activation& activation) {
  if constexpr (Definition::facts.parameter_count() == 0) {
    return Definition::exact(x);
  } else if constexpr (Definition::facts.parameter_count() == 1) {
    return Definition::exact(x, activation.alpha);
  } else {
    return Definition::exact(x, activation.alpha, activation.beta);
  }
}

void infer_activate(TypeContext& context) {
  require_float(context.input(0), "the input");
  context.add_output(context.input(0));
}

void run_activate(KernelContext& context) {
  const auto& activation = context.attributes<Activation>();
  map_elements<double>(context, [&](double x) { return activate(x, activation); });
}

}  // namespace

void Activation::visit(AttributeVisitor& visitor) {
  visitor.choice("activation", kind,
                 {
                     "none",
#define GRAPHMILL_ACTIVATION(Name, name, ...) #name,
#include "ops/elementwise/activation.def"
#undef GRAPHMILL_ACTIVATION
                 });
  visitor.field("alpha", alpha);
  visitor.field("beta", beta);
}

std::span<const ActivationDefinition> activation_definitions() {
  return activation_table;
}

const ActivationFacts& facts_of(ActivationKind kind) {
  static constexpr ActivationFacts none = {};
  return kind == ActivationKind::none ? none : *activation_table[static_cast<size_t>(kind) - 1].facts;
}

Activation usual_activation(ActivationKind kind) {
  const auto& [alpha, beta] = facts_of(kind).parameters;
  return {.kind = kind, .alpha = alpha.usual, .beta = beta.usual};
}

double activate(double x, const Activation& activation) {
  switch (activation.kind) {
    case ActivationKind::none:
      break;
#define GRAPHMILL_ACTIVATION(Name, name, ...) \
  case ActivationKind::name:                  \
    return exact_activation<plain::Name>(x, activation);
#include "ops/elementwise/activation.def"
#undef GRAPHMILL_ACTIVATION
  }
  return x;
}

constinit const Op ops::activate = {
    .name = "Activate",
    .summary = "Applies an activation to floats. Each also has a name of its own.",
    .default_attributes = defaults_of<Activation>,
    .infer = infer_activate,
    .kernel = run_activate,
    .in_place_inputs = input_bit(0),
    .is_elementwise = true};

}  // namespace graphmill
