// Makes the record of each function from its definition.
#include "ops/elementwise/functions.h"

#include <algorithm>

#include "ops/common/type_rules.h"
#include "ops/elementwise/activation.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/elementwise_rules.h"
#include "ops/elementwise/fused.h"
#include "ops/elementwise/plain_definitions.h"
#include "ops/elementwise/special_functions.h"
#include "ops/elementwise/unary.h"

namespace graphmill {
namespace {

TensorType function_type(const TypeContext& context, Takes takes, bool gives_truth) {
  const TensorType& first = context.input(0);
  const bool is_unary = context.input_count() == 1;
  const std::string_view what = is_unary ? "the input" : "the first operand";
  if (takes == Takes::floats) require_float(first, what);
  if (takes == Takes::numbers) require_number(first, what);
  if (takes == Takes::integers) require_integer(first, what);
  if (takes == Takes::booleans) require_element(first, ElementType::boolean, what);
  const ElementType element = gives_truth ? ElementType::boolean : first.element;
  if (is_unary) return {.element = element, .shape = first.shape};
  require_element(context.input(1), first.element, "the second operand");
  return broadcast_type(context, element);
}

template <typename Definition>
void infer_function(TypeContext& context) {
  static_assert(arity_of<Definition> <= 2,
                "a function of more inputs needs a type rule and a kernel of its own");
  const auto infer = [&]<size_t... input>(std::index_sequence<input...>) {
    TensorType type = function_type(context, Definition::facts.takes, gives_truth<Definition>);
    if constexpr (requires { &Definition::follow; }) {
      type = follow_elementwise(std::move(type), context, [](std::span<const Dim> operands) {
        return Definition::follow(operands[input]...);
      });
    }
    context.add_output(std::move(type));
  };
  infer(std::make_index_sequence<arity_of<Definition>>());
}

template <typename Definition>
void run_function(KernelContext& context) {
  const auto run_as = [&]<typename T>(T) {
    if constexpr (arity_of<Definition> == 1) {
      map_elements<T>(context, [](T x) { return Definition::exact(x); });
    } else {
      map_elements<T, T>(context, [](T first, T second) { return Definition::exact(first, second); });
    }
  };
  constexpr Takes takes = Definition::facts.takes;
  if constexpr (takes == Takes::floats) {
    // In double precision, so that narrower results are rounded correctly and can judge other engines.
    run_as(double{});
  } else if constexpr (takes == Takes::booleans) {
    run_as(bool{});
  } else if constexpr (takes == Takes::integers) {
    with_wide_integer(context.input(0).type, run_as);
  } else {
    with_wide_type(context.input(0).type, run_as);
  }
}

template <typename Definition>
constexpr Op function_op(std::string_view name) {
  constexpr FunctionFacts facts = Definition::facts;
  Op op = {.name = name,
           .summary = facts.summary,
           .inputs = facts.inputs,
           .in_place_inputs = input_bit(arity_of<Definition>) - 1,
           .is_elementwise = true,
           .halves = facts.jumps ? Halves::as_given : Halves::in_float32,
           .linear_inputs = facts.linear_inputs,
           .is_commutative = facts.is_commutative,
           .factor_inputs = facts.factor_inputs,
           .copied_inputs = facts.copied_inputs,
           .neutral_element = facts.neutral_element,
           .is_involution = facts.is_involution,
           .unchanged_input = facts.unchanged_input};
  if constexpr (requires { &Definition::infer; }) {
    op.infer = Definition::infer;
  } else {
    op.infer = infer_function<Definition>;
  }
  if constexpr (requires { &Definition::kernel; }) {
    op.kernel = Definition::kernel;
  } else {
    op.kernel = run_function<Definition>;
  }
  return op;
}

constexpr ElementwiseFunction function_table[] = {
#define GRAPHMILL_FUNCTION(Name, name, ...)         \
  {.id = FunctionId::name,                          \
   .op = &ops::name,                                \
   .has_fast_formula = HasFastFormula<plain::Name>, \
   .error = plain::Name::facts.error,               \
   .cost = plain::Name::facts.cost},
#include "ops/elementwise/functions.def"
#undef GRAPHMILL_FUNCTION
};

}  // namespace

#define GRAPHMILL_FUNCTION(Name, name, ...) constinit const Op ops::name = function_op<plain::Name>(#Name);
#include "ops/elementwise/functions.def"
#undef GRAPHMILL_FUNCTION

std::span<const ElementwiseFunction> elementwise_functions() {
  return function_table;
}

const ElementwiseFunction* function_of(const Op& op) {
  const auto* found = std::ranges::find(function_table, &op, &ElementwiseFunction::op);
  return found != std::end(function_table) ? found : nullptr;
}

void register_elementwise_ops(OpList& list) {
  for (const ElementwiseFunction& function : function_table) list.push_back(function.op);
  list.insert(list.end(), {&ops::activate, &ops::cast, &ops::bitcast, &ops::fused});
}

}  // namespace graphmill
