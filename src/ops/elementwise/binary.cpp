#include "ops/elementwise/binary.h"

#include <cmath>
#include <cstring>

#include "ops/common/contents.h"
#include "ops/common/size_rules.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/elementwise_rules.h"

namespace graphmill {
namespace {

// Each function has `compute` for real elements and `follow` for symbolic ones.

struct Add {
  template <typename T>
  static T compute(T first, T second) {
    return static_cast<Wrapping<T>>(first) + static_cast<Wrapping<T>>(second);
  }
  static Dim follow(const Dim& first, const Dim& second) { return first + second; }
};

struct Subtract {
  template <typename T>
  static T compute(T first, T second) {
    return static_cast<Wrapping<T>>(first) - static_cast<Wrapping<T>>(second);
  }
  static Dim follow(const Dim& first, const Dim& second) { return first - second; }
};

struct Multiply {
  template <typename T>
  static T compute(T first, T second) {
    return static_cast<Wrapping<T>>(first) * static_cast<Wrapping<T>>(second);
  }
  static Dim follow(const Dim& first, const Dim& second) { return first * second; }
};

// 1 or -1, where a value has that sign or is zero under every binding.
Dim proved_sign(const Dim& value) {
  if (!value.is_known()) return value;
  if (value.lowest() >= 0) return 1;
  return value.highest() <= 0 ? Dim(-1) : Dim::unknown();
}

struct Divide {
  template <typename T>
  static T compute(T dividend, T divisor) {
    if constexpr (std::is_integral_v<T>) {
      if (divisor == 0) fail(ErrorKind::bad_input, "an integer is divided by zero");
      // The processor traps on the lowest integer divided by -1.
      if (std::cmp_equal(divisor, -1)) return Subtract::compute<T>(0, dividend);
    }
    return dividend / divisor;
  }
  static Dim follow(const Dim& dividend, const Dim& divisor) {
    const Dim dividend_sign = proved_sign(dividend);
    const Dim divisor_sign = proved_sign(divisor);
    // As in (size - 1) / 32, which is negative only for an empty axis.
    if (!dividend_sign.is_known() && dividend.is_known() && divisor_sign == 1)
      return floor_divide(max(dividend, 0), divisor) - floor_divide(max(0 - dividend, 0), divisor);
    return floor_divide(dividend * dividend_sign, divisor * divisor_sign) * dividend_sign * divisor_sign;
  }
};

struct TruncateMod {
  template <typename T>
  static T compute(T dividend, T divisor) {
    if constexpr (std::is_integral_v<T>) {
      return Subtract::compute(dividend, Multiply::compute(Divide::compute(dividend, divisor), divisor));
    } else {
      return std::fmod(dividend, divisor);
    }
  }
  static Dim follow(const Dim& dividend, const Dim& divisor) {
    return dividend - (Divide::follow(dividend, divisor) * divisor);
  }
};

struct FloorMod {
  template <typename T>
  static T compute(T dividend, T divisor) {
    const T rest = TruncateMod::compute(dividend, divisor);
    if (rest == 0) return static_cast<T>(std::copysign(0, divisor));
    return std::signbit(rest) == std::signbit(divisor) ? rest : rest + divisor;
  }
  static Dim follow(const Dim& dividend, const Dim& divisor) {
    return dividend - (floor_divide(dividend, divisor) * divisor);
  }
};

struct Maximum {
  template <typename T>
  static T compute(T first, T second) {
    return first < second || std::isnan(second) ? second : first;
  }
  static Dim follow(const Dim& first, const Dim& second) { return max(first, second); }
};

struct Minimum {
  template <typename T>
  static T compute(T first, T second) {
    return second < first || std::isnan(second) ? second : first;
  }
  static Dim follow(const Dim& first, const Dim& second) { return min(first, second); }
};

struct Equal {
  template <typename T>
  static bool compute(T first, T second) {
    return first == second;
  }
  static Dim follow(const Dim& first, const Dim& second) { return is_equal(first, second); }
};

struct Unequal {
  template <typename T>
  static bool compute(T first, T second) {
    return first != second;
  }
  static Dim follow(const Dim& first, const Dim& second) { return 1 - is_equal(first, second); }
};

struct Less {
  template <typename T>
  static bool compute(T first, T second) {
    return first < second;
  }
  static Dim follow(const Dim& first, const Dim& second) { return is_less(first, second); }
};

struct LessOrEqual {
  template <typename T>
  static bool compute(T first, T second) {
    return first <= second;
  }
  static Dim follow(const Dim& first, const Dim& second) { return 1 - is_less(second, first); }
};

void add_binary_output(TypeContext& context, ElementType element, Dim (*follow)(const Dim&, const Dim&)) {
  require_element(context.input(1), context.input(0).element, "the second operand");
  context.add_output(
      follow_elementwise(broadcast_type(context, element), context,
                         [&](std::span<const Dim> operands) { return follow(operands[0], operands[1]); }));
}

template <typename Function, typename T>
void run_as(KernelContext& context) {
  map_elements<T, T>(context, [](T first, T second) { return Function::compute(first, second); });
}

template <typename Function>
void run_widened(KernelContext& context) {
  with_wide_type(context.input(0).type, [&]<typename T>(T) { run_as<Function, T>(context); });
}

template <typename Function>
constexpr Op arithmetic_op(std::string_view name) {
  const auto infer = [](TypeContext& context) {
    require_number(context.input(0), "the first operand");
    add_binary_output(context, context.input(0).element, Function::follow);
  };
  return binary_op(name, infer, run_widened<Function>);
}

void run_equal(KernelContext& context) {
  if (context.input(0).type != ElementType::string) return run_widened<Equal>(context);
  const auto compare = [](const void* const* operands, void* result, int64_t count) {
    const TensorView first = {ElementType::string, {count}, const_cast<void*>(operands[0])};
    const TensorView second = {ElementType::string, {count}, const_cast<void*>(operands[1])};
    for (int64_t index = 0; index < count; ++index) {
      static_cast<bool*>(result)[index] = first.string_at(index) == second.string_at(index);
    }
  };
  map_chunks(context, std::array{ElementType::string, ElementType::string}, ElementType::boolean, compare);
}

template <typename Function>
constexpr Op comparison_op(std::string_view name, void (*kernel)(KernelContext&) = run_widened<Function>) {
  const auto infer = [](TypeContext& context) {
    add_binary_output(context, ElementType::boolean, Function::follow);
  };
  return binary_op(name, infer, kernel);
}

template <typename Function>
constexpr Op logical_op(std::string_view name) {
  const auto infer = [](TypeContext& context) {
    require_element(context.input(0), ElementType::boolean, "the first operand");
    add_binary_output(context, ElementType::boolean, Function::follow);
  };
  return binary_op(name, infer, run_as<Function, bool>);
}

void infer_pow(TypeContext& context) {
  require_number(context.input(0), "the base");
  require_number(context.input(1), "the exponent");
  context.add_output(broadcast_type(context, context.input(0).element));
}

template <typename Base, typename Exponent>
Base power(Base base, Exponent exponent) {
  // A negative power is a power of 1 / base, which truncates to -1, 0 or 1.
  const bool inverts = std::cmp_less(exponent, 0);
  std::uint64_t factor = inverts ? Divide::compute<Base>(1, base) : base;
  std::uint64_t result = 1;
  const auto bits = static_cast<std::uint64_t>(exponent);
  for (std::uint64_t rest = inverts ? -bits : bits; rest != 0; rest /= 2) {
    if (rest % 2 == 1) result *= factor;
    factor *= factor;
  }
  return result;
}

void run_pow(KernelContext& context) {
  if (is_float(context.input(0).type) || is_float(context.input(1).type)) {
    map_elements<double, double>(context, [](double base, double exponent) {
      return exponent == 2 ? base * base : std::pow(base, exponent);
    });
    return;
  }
  with_wide_type(context.input(0).type, [&]<typename Base>(Base) {
    with_wide_type(context.input(1).type, [&]<typename Exponent>(Exponent) {
      if constexpr (std::is_integral_v<Base> && std::is_integral_v<Exponent>) {
        map_elements<Base, Exponent>(context, &power<Base, Exponent>);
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

void run_prelu(KernelContext& context) {
  with_wide_type(context.input(0).type, [&]<typename T>(T) {
    map_elements<T, T>(context, [](T x, T slope) { return x < T{} ? Multiply::compute(x, slope) : x; });
  });
}

Dim follow_where(std::span<const Dim> operands) {
  const Dim& condition = operands[0];
  if (condition.is_constant()) return operands[condition.value() != 0 ? 1 : 2];
  if (operands[1] == operands[2]) return operands[1];
  return operands[2] + (condition * (operands[1] - operands[2]));
}

void infer_where(TypeContext& context) {
  const ElementType element = context.input(1).element;
  require_element(context.input(0), ElementType::boolean, "the condition");
  require_element(context.input(2), element, "the value for false");
  context.add_output(follow_elementwise(broadcast_type(context, element), context, follow_where));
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

}  // namespace

constinit const Op ops::add = arithmetic_op<Add>("Add");
constinit const Op ops::sub = arithmetic_op<Subtract>("Sub");
constinit const Op ops::mul = arithmetic_op<Multiply>("Mul");
constinit const Op ops::div = arithmetic_op<Divide>("Div");
constinit const Op ops::floor_mod = arithmetic_op<FloorMod>("FloorMod");
constinit const Op ops::truncate_mod = arithmetic_op<TruncateMod>("TruncateMod");
constinit const Op ops::pow = binary_op("Pow", infer_pow, run_pow);
constinit const Op ops::max = arithmetic_op<Maximum>("Max");
constinit const Op ops::min = arithmetic_op<Minimum>("Min");
constinit const Op ops::prelu = binary_op("PRelu", infer_prelu, run_prelu);
constinit const Op ops::equal = comparison_op<Equal>("Equal", run_equal);
constinit const Op ops::less = comparison_op<Less>("Less");
constinit const Op ops::less_or_equal = comparison_op<LessOrEqual>("LessOrEqual");
constinit const Op ops::logical_and = logical_op<Minimum>("And");
constinit const Op ops::logical_or = logical_op<Maximum>("Or");
constinit const Op ops::logical_xor = logical_op<Unequal>("Xor");
constinit const Op ops::where = {.name = "Where",
                                 .required_inputs = 3,
                                 .max_inputs = 3,
                                 .infer = infer_where,
                                 .kernel = run_where,
                                 .in_place_inputs = input_bit(0) | input_bit(1) | input_bit(2),
                                 .is_elementwise = true};

void register_binary_ops(OpList& list) {
  list.insert(list.end(),
              {&ops::add, &ops::sub, &ops::mul, &ops::div, &ops::floor_mod, &ops::truncate_mod, &ops::pow,
               &ops::max, &ops::min, &ops::prelu, &ops::equal, &ops::less, &ops::less_or_equal,
               &ops::logical_and, &ops::logical_or, &ops::logical_xor, &ops::where});
}

}  // namespace graphmill
