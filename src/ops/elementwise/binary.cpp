// The rules and kernels that the functions of binary.def need beside their formulas.
#include <cmath>
#include <cstring>

#include "ir/op_rules.h"
#include "ops/common/size_rules.h"
#include "ops/elementwise/elementwise_rules.h"
#include "ops/elementwise/plain_definitions.h"

namespace graphmill::elementwise {
namespace {

// 1 or -1, where a value has that sign or is zero under every binding.
Dim proved_sign(const Dim& value) {
  if (!value.is_known()) return value;
  if (value.lowest() >= 0) return 1;
  return value.highest() <= 0 ? Dim(-1) : Dim::unknown();
}

Dim follow_where(std::span<const Dim> operands) {
  const Dim& condition = operands[0];
  if (condition.is_constant()) return operands[condition.value() != 0 ? 1 : 2];
  if (operands[1] == operands[2]) return operands[1];
  return operands[2] + (condition * (operands[1] - operands[2]));
}

template <typename Comparison>
void compare_any(KernelContext& context) {
  if (context.input(0).type != ElementType::string) {
    return with_wide_type(context.input(0).type, [&]<typename T>(T) {
      map_elements<T, T>(context, [](T a, T b) { return Comparison::exact(a, b); });
    });
  }
  const auto compare = [](const void* const* operands, void* result, int64_t count) {
    const TensorView first = {ElementType::string, {count}, const_cast<void*>(operands[0])};
    const TensorView second = {ElementType::string, {count}, const_cast<void*>(operands[1])};
    for (int64_t index = 0; index < count; ++index) {
      static_cast<bool*>(result)[index] = Comparison::exact(first.string_at(index), second.string_at(index));
    }
  };
  map_chunks(context, std::array{ElementType::string, ElementType::string}, ElementType::boolean, compare);
}

}  // namespace

Dim truncate_divide(const Dim& dividend, const Dim& divisor) {
  const Dim dividend_sign = proved_sign(dividend);
  const Dim divisor_sign = proved_sign(divisor);
  // As in (size - 1) / 32, which is negative only for an empty axis.
  if (!dividend_sign.is_known() && dividend.is_known() && divisor_sign == 1)
    return floor_divide(max(dividend, 0), divisor) - floor_divide(max(0 - dividend, 0), divisor);
  return floor_divide(dividend * dividend_sign, divisor * divisor_sign) * dividend_sign * divisor_sign;
}

void run_equal(KernelContext& context) {
  compare_any<plain::Equal>(context);
}

void run_not_equal(KernelContext& context) {
  compare_any<plain::NotEqual>(context);
}

void infer_pow(TypeContext& context) {
  require_number(context.input(0), "the base");
  require_number(context.input(1), "the exponent");
  context.add_output(broadcast_type(context, context.input(0).element));
}

void run_pow(KernelContext& context) {
  if (is_float(context.input(0).type) || is_float(context.input(1).type)) {
    map_elements<double, double>(context, &plain::Pow::exact);
    return;
  }
  with_wide_type(context.input(0).type, [&]<typename Base>(Base) {
    with_wide_type(context.input(1).type, [&]<typename Exponent>(Exponent) {
      if constexpr (std::is_integral_v<Base> && std::is_integral_v<Exponent>) {
        map_elements<Base, Exponent>(context, &plain::Pow::of_integers<Base, Exponent>);
      }
    });
  });
}

void infer_prelu(TypeContext& context) {
  const TensorType& input = context.input(0);
  const TensorType& slope = context.input(1);
  require_number(input, "the input");
  require_element(slope, input.element, "the slope");
  if (input.shape && slope.shape) require_broadcasts_to(*slope.shape, *input.shape, "the slope");
  context.add_output({input.element, input.shape});
}

void infer_where(TypeContext& context) {
  const ElementType element = context.input(1).element;
  require_element(context.input(0), ElementType::boolean, "the condition");
  require_element(context.input(2), element, "the value for false");
  context.add_output(follow_elementwise(broadcast_type(context, element), context, follow_where));
}

Value* chosen_branch(const Node& where) {
  if (rules::is_filled_with(where.input(0), 1)) return &where.input(1);
  return rules::is_filled_with(where.input(0), 0) ? &where.input(2) : nullptr;
}

void run_where(KernelContext& context) {
  const ElementType type = context.output().type;
  const std::array types = {ElementType::boolean, type, type};
  with_element_size(type, [&](auto size) {
    map_chunks(context, types, type, [&](const void* const* operands, void* result, int64_t count) {
      for (int64_t index = 0; index < count; ++index) {
        const void* chosen = operands[static_cast<const bool*>(operands[0])[index] ? 1 : 2];
        std::memmove(static_cast<std::byte*>(result) + (index * size),
                     static_cast<const std::byte*>(chosen) + (index * size), size);
      }
    });
  });
}

}  // namespace graphmill::elementwise
