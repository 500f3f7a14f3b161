#include "ops/elementwise/unary.h"

#include <cmath>

#include "ops/common/contents.h"
#include "ops/common/size_rules.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/elementwise_rules.h"

namespace graphmill {
namespace {

void add_mapped_output(TypeContext& context, ElementType element, Dim (*follow)(const Dim&)) {
  context.add_output(follow_elementwise({element, context.input(0).shape}, context,
                                        [&](std::span<const Dim> operands) { return follow(operands[0]); }));
}

struct Negate {
  template <typename T>
  static T compute(T x) {
    return -static_cast<Wrapping<T>>(x);
  }
  static Dim follow(const Dim& x) { return 0 - x; }
};

struct Absolute {
  template <typename T>
  static T compute(T x) {
    return std::signbit(x) ? Negate::compute(x) : x;
  }
  static Dim follow(const Dim& x) { return magnitude(x); }
};

struct Sign {
  template <typename T>
  static T compute(T x) {
    if (x == 0 || std::isnan(x)) return x;
    return x > 0 ? 1 : -1;
  }
  static Dim follow(const Dim& x) { return min(max(x, -1), 1); }
};

template <typename Function>
constexpr Op number_op(std::string_view name) {
  return unary_op(
      name,
      [](TypeContext& context) {
        require_number(context.input(0), "the input");
        add_mapped_output(context, context.input(0).element, Function::follow);
      },
      [](KernelContext& context) {
        with_wide_type(context.input(0).type, [&]<typename T>(T) {
          map_elements<T>(context, [](T x) { return Function::compute(x); });
        });
      });
}

double reciprocal_of(double x) {
  return 1 / x;
}

double softplus_of(double x) {
  return std::fmax(x, 0) + std::log1p(std::exp(-std::fabs(x)));
}

void infer_is_nan(TypeContext& context) {
  require_float(context.input(0), "the input");
  context.add_output({ElementType::boolean, context.input(0).shape});
}

void run_is_nan(KernelContext& context) {
  map_elements<double>(context, [](double x) { return std::isnan(x); });
}

void infer_not(TypeContext& context) {
  require_element(context.input(0), ElementType::boolean, "the input");
  add_mapped_output(context, ElementType::boolean, [](const Dim& x) { return 1 - x; });
}

void run_not(KernelContext& context) {
  map_elements<bool>(context, [](bool x) { return !x; });
}

void infer_cast(TypeContext& context) {
  add_mapped_output(context, context.attributes<CastAttributes>().to, [](const Dim& x) { return x; });
}

void run_cast(KernelContext& context) {
  const TensorView& input = context.input(0);
  convert_elements(input.type, input.data, context.output().type, context.output().data, input.size());
}

}  // namespace

constinit const Op ops::neg = number_op<Negate>("Neg");
constinit const Op ops::abs = number_op<Absolute>("Abs");
constinit const Op ops::sign = number_op<Sign>("Sign");
constinit const Op ops::floor = float_op<std::floor>("Floor");
constinit const Op ops::ceil = float_op<std::ceil>("Ceil");
constinit const Op ops::round = float_op<std::nearbyint>("Round");
constinit const Op ops::reciprocal = float_op<reciprocal_of>("Reciprocal");
constinit const Op ops::sqrt = float_op<std::sqrt>("Sqrt");
constinit const Op ops::exp = float_op<std::exp>("Exp");
constinit const Op ops::expm1 = float_op<std::expm1>("Expm1");
constinit const Op ops::log = float_op<std::log>("Log");
constinit const Op ops::erf = float_op<std::erf>("Erf");
constinit const Op ops::softplus = float_op<softplus_of>("Softplus");
constinit const Op ops::sin = float_op<std::sin>("Sin");
constinit const Op ops::cos = float_op<std::cos>("Cos");
constinit const Op ops::tan = float_op<std::tan>("Tan");
constinit const Op ops::asin = float_op<std::asin>("Asin");
constinit const Op ops::acos = float_op<std::acos>("Acos");
constinit const Op ops::atan = float_op<std::atan>("Atan");
constinit const Op ops::sinh = float_op<std::sinh>("Sinh");
constinit const Op ops::cosh = float_op<std::cosh>("Cosh");
constinit const Op ops::asinh = float_op<std::asinh>("Asinh");
constinit const Op ops::acosh = float_op<std::acosh>("Acosh");
constinit const Op ops::atanh = float_op<std::atanh>("Atanh");
constinit const Op ops::is_nan = unary_op("IsNaN", infer_is_nan, run_is_nan);
constinit const Op ops::logical_not = unary_op("Not", infer_not, run_not);
constinit const Op ops::cast = unary_op("Cast", infer_cast, run_cast, defaults_of<CastAttributes>);

void register_unary_ops(OpList& list) {
  list.insert(list.end(),
              {&ops::neg,        &ops::abs,         &ops::sign, &ops::floor, &ops::ceil,  &ops::round,
               &ops::reciprocal, &ops::sqrt,        &ops::exp,  &ops::expm1, &ops::log,   &ops::erf,
               &ops::softplus,   &ops::sin,         &ops::cos,  &ops::tan,   &ops::asin,  &ops::acos,
               &ops::atan,       &ops::sinh,        &ops::cosh, &ops::asinh, &ops::acosh, &ops::atanh,
               &ops::is_nan,     &ops::logical_not, &ops::cast});
}

}  // namespace graphmill
