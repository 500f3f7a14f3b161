#include "ops/elementwise/aliases.h"

#include "ops/elementwise/activation.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/plain_definitions.h"

namespace graphmill {
namespace {

// An activation's parameters, under the names that its definition gives them.
struct NamedParameters {
  Activation activation;

  void visit(AttributeVisitor& visitor) {
    const ActivationFacts& facts = facts_of(activation.kind);
    if (facts.parameter_count() > 0) visitor.field(facts.parameters[0].name, activation.alpha);
    if (facts.parameter_count() > 1) visitor.field(facts.parameters[1].name, activation.beta);
  }
};

template <ActivationKind kind>
Attributes usual_parameters() {
  return NamedParameters{usual_activation(kind)};
}

Attributes named_activation(const Attributes& given) {
  return given.as<NamedParameters>().activation;
}

template <bool stops_at_six>
Attributes relu_activation(const Attributes& /*given*/) {
  return Activation{.kind = ActivationKind::clip, .alpha = 0, .beta = stops_at_six ? 6 : INFINITY};
}

template <typename Definition, ActivationKind kind>
constexpr OpAlias activation_alias(std::string_view name) {
  return {.signature = {.name = name,
                        .summary = Definition::facts.summary,
                        .default_attributes = usual_parameters<kind>},
          .op = &ops::activate,
          .attributes = named_activation};
}

constexpr OpAlias alias_table[] = {
#define GRAPHMILL_ACTIVATION(Name, name, ...) activation_alias<plain::Name, ActivationKind::name>(#Name),
#include "ops/elementwise/activation.def"
#undef GRAPHMILL_ACTIVATION
    {.signature = {.name = "Relu", .summary = "max(x, 0) for floats."},
     .op = &ops::activate,
     .attributes = relu_activation<false>},
    {.signature = {.name = "Relu6", .summary = "min(max(x, 0), 6) for floats."},
     .op = &ops::activate,
     .attributes = relu_activation<true>},
    {.signature = {.name = "Greater", .summary = "a > b.", .inputs = "a, b"},
     .op = &ops::less,
     .swaps_inputs = true},
    {.signature = {.name = "GreaterOrEqual", .summary = "a >= b.", .inputs = "a, b"},
     .op = &ops::less_or_equal,
     .swaps_inputs = true},
    {.signature = {.name = "GreaterEqual", .summary = "a >= b.", .inputs = "a, b"},
     .op = &ops::less_or_equal,
     .swaps_inputs = true},
    {.signature = {.name = "LessEqual", .summary = "a <= b.", .inputs = "a, b"}, .op = &ops::less_or_equal},
};

}  // namespace

std::span<const OpAlias> op_aliases() {
  return alias_table;
}

}  // namespace graphmill
