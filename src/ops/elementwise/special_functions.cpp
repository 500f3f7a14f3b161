#include "ops/elementwise/special_functions.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#include "ops/common/contents.h"
#include "ops/common/size_rules.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/elementwise_rules.h"
#include "ops/elementwise/unary.h"

namespace graphmill {
namespace {

double log_gamma_of(double x) {
  // The standard function writes the sign to a global variable.
  int sign = 0;
  return lgamma_r(x, &sign);
}

double digamma_of(double x) {
  if (x == 0) return -std::numeric_limits<double>::infinity();
  double result = 0;
  if (x < 0) {
    if (x == std::floor(x)) return std::numeric_limits<double>::quiet_NaN();
    result = -std::numbers::pi / std::tan(std::numbers::pi * (x - std::round(x)));
    x = 1 - x;
  }
  // From 20 on, four terms of the asymptotic series reach double precision.
  while (x < 20) result -= 1 / x++;
  const double z = 1 / (x * x);
  return result + std::log(x) - (0.5 / x) -
         (z * ((1. / 12) - (z * ((1. / 120) - (z * ((1. / 252) - (z / 240)))))));
}

TensorType binary_type(const TypeContext& context) {
  require_element(context.input(1), context.input(0).element, "the second operand");
  return broadcast_type(context, context.input(0).element);
}

void infer_atan2(TypeContext& context) {
  require_float(context.input(0), "the first operand");
  context.add_output(binary_type(context));
}

void run_atan2(KernelContext& context) {
  map_elements<double, double>(context, [](double y, double x) { return std::atan2(y, x); });
}

void infer_integers(TypeContext& context) {
  require_integer(context.input(0), "the first operand");
  context.add_output(binary_type(context));
}

void infer_floor_div(TypeContext& context) {
  infer_integers(context);
  context.outputs[0] = follow_elementwise(context.outputs[0], context, [](std::span<const Dim> operands) {
    return floor_divide(operands[0], operands[1]);
  });
}

// Every other integer type fits int64.
template <typename Function>
void map_integers(KernelContext& context, const Function& function) {
  if (context.input(0).type == ElementType::uint64)
    return map_elements<std::uint64_t, std::uint64_t>(context, function);
  map_elements<int64_t, int64_t>(context, function);
}

void run_floor_div(KernelContext& context) {
  map_integers(context, []<typename T>(T dividend, T divisor) -> T {
    if (divisor == 0) fail(ErrorKind::bad_input, "an integer is divided by zero");
    // The processor traps on the lowest integer divided by -1.
    if (std::cmp_equal(divisor, -1)) return -static_cast<std::uint64_t>(dividend);
    const bool is_rounded_up =
        dividend % divisor != 0 && std::cmp_less(dividend, 0) != std::cmp_less(divisor, 0);
    return (dividend / divisor) - (is_rounded_up ? 1 : 0);
  });
}

template <typename Operation>
void run_bitwise(KernelContext& context) {
  map_elements<int64_t, int64_t>(context, Operation{});
}

template <bool leftwards>
void run_shift(KernelContext& context) {
  const size_t bits = 8 * size_of(context.input(0).type);
  map_integers(context, [&]<typename T>(T value, T distance) -> T {
    distance = std::clamp<T>(distance, 0, bits - 1);
    return leftwards ? value << distance : value >> distance;
  });
}

void infer_bitcast(TypeContext& context) {
  const TensorType& input = context.input(0);
  TensorType result = {context.attributes<CastAttributes>().to, input.shape};
  const auto is_plain_bits = [](ElementType type) {
    return is_float(type) || is_integer(type) || type == ElementType::complex64;
  };
  if (!is_plain_bits(input.element) || !is_plain_bits(result.element)) {
    fail(ErrorKind::bad_model, "the bits of {} cannot be read as {}", name_of(input.element),
         name_of(result.element));
  }
  const int64_t from = size_of(input.element);
  const int64_t to = size_of(result.element);
  if (input.shape && from > to) result.shape->emplace_back(from / to);
  if (input.shape && from < to) {
    require_equal(input.dim(normalise_axis(-1, input.rank())), to / from, "the size of the last axis");
    result.shape->pop_back();
  }
  context.add_output(std::move(result));
}

void run_bitcast(KernelContext& context) {
  std::memcpy(context.output().data, context.input(0).data, context.output().bytes());
}

}  // namespace

constinit const Op ops::log1p = float_op<std::log1p>("Log1p");
constinit const Op ops::erfc = float_op<std::erfc>("Erfc");
constinit const Op ops::log_gamma = float_op<log_gamma_of>("LogGamma");
constinit const Op ops::digamma = float_op<digamma_of>("Digamma");
constinit const Op ops::atan2 = binary_op("Atan2", infer_atan2, run_atan2);
constinit const Op ops::floor_div = binary_op("FloorDiv", infer_floor_div, run_floor_div);
constinit const Op ops::bit_and = binary_op("BitAnd", infer_integers, run_bitwise<std::bit_and<int64_t>>);
constinit const Op ops::bit_or = binary_op("BitOr", infer_integers, run_bitwise<std::bit_or<int64_t>>);
constinit const Op ops::bit_xor = binary_op("BitXor", infer_integers, run_bitwise<std::bit_xor<int64_t>>);
constinit const Op ops::shift_left = binary_op("ShiftLeft", infer_integers, run_shift<true>);
constinit const Op ops::shift_right = binary_op("ShiftRight", infer_integers, run_shift<false>);
constinit const Op ops::bitcast = {.name = "Bitcast",
                                   .default_attributes = defaults_of<CastAttributes>,
                                   .infer = infer_bitcast,
                                   .kernel = run_bitcast};

void register_special_function_ops(OpList& list) {
  list.insert(list.end(), {&ops::log1p, &ops::erfc, &ops::log_gamma, &ops::digamma, &ops::atan2,
                           &ops::floor_div, &ops::bit_and, &ops::bit_or, &ops::bit_xor, &ops::shift_left,
                           &ops::shift_right, &ops::bitcast});
}

}  // namespace graphmill
