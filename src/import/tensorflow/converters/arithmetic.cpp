// Elementwise arithmetic with its gradients, casts, and matrix products.
#include "import/tensorflow/converters/requirements.h"
#include "import/tensorflow/node_context.h"
#include "ops/compose/einsum.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/special_functions.h"
#include "ops/elementwise/unary.h"
#include "ops/linalg/matmul.h"
#include "ops/sequence/sequence.h"
#include "ops/shape/shape.h"
#include "ops/strings/strings.h"

namespace graphmill::tensorflow {
namespace {

bool holds_integers(const Value* value) {
  return is_integer(value->type().element);
}

// Zero wherever `guard` is, even if the value is NaN there.
Term unless_zero(Term guard, Term value) {
  const Term zero = guard.zero();
  return where(equal(guard, zero), zero, value);
}

Outputs round_to_even(NodeContext& node) {
  return {node.add(holds_integers(node.input(0)) ? ops::identity : ops::round, node.inputs())};
}

Outputs reciprocal_root(NodeContext& node) {
  return {node.add(ops::reciprocal, {node.add(ops::sqrt, node.inputs())})};
}

Outputs squared_difference(NodeContext& node) {
  return {square(node.add(ops::sub, node.inputs()))};
}

Outputs power(NodeContext& node) {
  const Term exponent = node.input(1);
  return {pow(node.input(0), holds_integers(exponent) ? non_negative(exponent) : exponent)};
}

Outputs convert_floor_div(NodeContext& node) {
  if (holds_integers(node.input(0))) return direct<ops::floor_div>(node);
  return {floor(node.add(ops::div, node.inputs()))};
}

Outputs truncate_div(NodeContext& node) {
  const Term quotient = node.input(0) / node.input(1);
  if (holds_integers(quotient)) return {quotient};
  return {quotient.apply(ops::sign) * floor(abs(quotient))};
}

template <const Op& op, int guard>
Outputs guarded(NodeContext& node) {
  return {unless_zero(node.input(guard), node.add(op, node.inputs()))};
}

template <const Op& logarithm>
Outputs times_logarithm(NodeContext& node) {
  return {unless_zero(node.input(0), node.input(0) * node.input(1).apply(logarithm))};
}

Outputs add_n(NodeContext& node) {
  Term sum = node.input(0);
  for (Value* term : node.inputs(1, node.input_count() - 1)) {
    sum = sum.element() == ElementType::handle
              ? node.add(ops::sequence_add, {sum, term})
              : sum + shaped_like(node.term(term), sum, "the terms must have one shape");
  }
  return {sum};
}

// A bound that is NaN is no bound.
Term bound_for(Term x, Term bound, bool is_lower) {
  if (!bound->type().has_rank(0)) {
    const Term shape = x.shape();
    const Term axes = shape.shape() * min(bound.shape().shape(), 1);
    bound = with_shape(bound, shape.slice({0}, axes, {0}),
                       "a bound must be a scalar, or have the shape of the values");
  }
  return with_nan_losing(bound, is_lower);
}

Outputs clip_by_value(NodeContext& node) {
  const Term x = node.input(0);
  return {max(min(x, bound_for(x, node.input(2), false)), bound_for(x, node.input(1), true))};
}

// Of a float type.
int fraction_bits(ElementType type) {
  if (type == ElementType::float16) return 10;
  if (type == ElementType::bfloat16) return 7;
  return type == ElementType::float32 ? 23 : 52;
}

// Clears the bits that a cast would round away. A NaN may have no others.
Term truncated(NodeContext& node, Term x, ElementType to) {
  const int dropped = fraction_bits(x.element()) - fraction_bits(to);
  const ElementType word = x.element() == ElementType::float64 ? ElementType::int64 : ElementType::int32;
  const Term mask = node.scalar(-(int64_t{1} << dropped), word);
  const Term kept = x.apply(ops::bitcast, {}, CastAttributes{word}).apply(ops::bit_and, {mask});
  return where(is_nan(x), x, kept.apply(ops::bitcast, {}, CastAttributes{x.element()}));
}

Outputs cast(NodeContext& node) {
  const Term x = node.input(0);
  const ElementType to = node.type("DstT");
  const bool narrows = is_float(x.element()) && is_float(to) && size_of(to) < size_of(x.element());
  // TensorFlow's kernel for this pair ignores the attribute.
  const bool always_rounds = x.element() == ElementType::float64 && to == ElementType::bfloat16;
  return {(narrows && !always_rounds && node.flag("Truncate") ? truncated(node, x, to) : x).cast(to)};
}

Outputs bitcast(NodeContext& node) {
  return {node.add(ops::bitcast, node.inputs(), CastAttributes{node.type("type")})};
}

// The gradients take the function's result, and the gradient with respect to it.

Outputs tanh_gradient(NodeContext& node) {
  const Term y = node.input(0);
  return {node.input(1) * (1 - (y * y))};
}

Outputs sigmoid_gradient(NodeContext& node) {
  const Term y = node.input(0);
  return {node.input(1) * y * (1 - y)};
}

// These three have a pole at zero. Where no gradient arrives, as behind a mask, it must not give NaN.

Outputs root_gradient(NodeContext& node) {
  const Term gradient = node.input(1);
  return {unless_zero(gradient, gradient * 0.5 / node.input(0))};
}

Outputs reciprocal_root_gradient(NodeContext& node) {
  const Term y = node.input(0);
  const Term gradient = node.input(1);
  return {unless_zero(gradient, gradient * y * -0.5 * (y * y))};
}

Outputs reciprocal_gradient(NodeContext& node) {
  const Term y = node.input(0);
  const Term gradient = node.input(1);
  return {unless_zero(gradient, -(gradient * (y * y)))};
}

Outputs mat_mul(NodeContext& node) {
  return {node.add(ops::mat_mul, node.inputs(),
                   MatMulAttributes{.transpose_left = node.flag("transpose_a"),
                                    .transpose_right = node.flag("transpose_b")})};
}

Outputs batch_mat_mul(NodeContext& node) {
  const ElementType type = node.type("Tout", node.input(0).element());
  return {node.add(
      ops::mat_mul, {node.input(0).cast(type), node.input(1).cast(type)},
      MatMulAttributes{.transpose_left = node.flag("adj_x"), .transpose_right = node.flag("adj_y")})};
}

Outputs convert_einsum(NodeContext& node) {
  return {einsum(node, node.text("equation"), node.inputs())};
}

Outputs add_or_join(NodeContext& node) {
  const Term first = node.input(0);
  const Term second = node.input(1);
  if (first.element() != ElementType::string) return direct<ops::add>(node);
  // StringJoin broadcasts only scalars.
  if (first->type().has_rank(0) || second->type().has_rank(0)) return direct<ops::string_join>(node);
  return {node.add(ops::string_join, {first.expand(second.shape()), second.expand(first.shape())})};
}

}  // namespace

void add_arithmetic_converters(ConverterTable& table) {
  table.insert({
      {"Abs", {direct<ops::abs>}},
      {"AccumulateNV2", {add_n}},
      {"Acos", {direct<ops::acos>}},
      {"Acosh", {direct<ops::acosh>}},
      {"Add", {add_or_join}},
      {"AddN", {add_n}},
      {"AddV2", {add_or_join}},
      {"Asin", {direct<ops::asin>}},
      {"Asinh", {direct<ops::asinh>}},
      {"Atan", {direct<ops::atan>}},
      {"Atan2", {direct<ops::atan2>}},
      {"Atanh", {direct<ops::atanh>}},
      {"BatchMatMul", {batch_mat_mul}},
      {"BatchMatMulV2", {batch_mat_mul}},
      {"BatchMatMulV3", {batch_mat_mul}},
      {"Bitcast", {bitcast}},
      {"BitwiseAnd", {direct<ops::bit_and>}},
      {"BitwiseOr", {direct<ops::bit_or>}},
      {"BitwiseXor", {direct<ops::bit_xor>}},
      {"Cast", {cast}},
      {"Ceil", {direct<ops::ceil>}},
      {"ClipByValue", {clip_by_value}},
      {"Cos", {direct<ops::cos>}},
      {"Cosh", {direct<ops::cosh>}},
      {"Digamma", {direct<ops::digamma>}},
      {"Div", {direct<ops::div>}},
      {"DivNoNan", {guarded<ops::div, 1>}},
      {"Einsum", {convert_einsum}},
      {"Erf", {direct<ops::erf>}},
      {"Erfc", {direct<ops::erfc>}},
      {"Exp", {direct<ops::exp>}},
      {"Expm1", {direct<ops::expm1>}},
      {"Floor", {direct<ops::floor>}},
      {"FloorDiv", {convert_floor_div}},
      {"FloorMod", {direct<ops::floor_mod>}},
      {"Inv", {direct<ops::reciprocal>}},
      {"InvGrad", {reciprocal_gradient}},
      {"Invert", {of_input<invert_bits>}},
      {"LeftShift", {direct<ops::shift_left>}},
      {"Lgamma", {direct<ops::log_gamma>}},
      {"Log", {direct<ops::log>}},
      {"Log1p", {direct<ops::log1p>}},
      {"MatMul", {mat_mul}},
      {"Maximum", {direct<ops::max>}},
      {"Minimum", {direct<ops::min>}},
      {"Mod", {direct<ops::truncate_mod>}},
      {"Mul", {direct<ops::mul>}},
      {"MulNoNan", {guarded<ops::mul, 1>}},
      {"Neg", {direct<ops::neg>}},
      {"Pow", {power}},
      {"RealDiv", {direct<ops::div>}},
      {"Reciprocal", {direct<ops::reciprocal>}},
      {"ReciprocalGrad", {reciprocal_gradient}},
      {"RightShift", {direct<ops::shift_right>}},
      {"Rint", {direct<ops::round>}},
      {"Round", {round_to_even}},
      {"Rsqrt", {reciprocal_root}},
      {"RsqrtGrad", {reciprocal_root_gradient}},
      {"Sigmoid", {of_input<sigmoid>}},
      {"SigmoidGrad", {sigmoid_gradient}},
      {"Sign", {direct<ops::sign>}},
      {"Sin", {direct<ops::sin>}},
      {"Sinh", {direct<ops::sinh>}},
      {"Sqrt", {direct<ops::sqrt>}},
      {"SqrtGrad", {root_gradient}},
      {"Square", {of_input<square>}},
      {"SquaredDifference", {squared_difference}},
      {"Sub", {direct<ops::sub>}},
      {"Tan", {direct<ops::tan>}},
      {"Tanh", {of_input<compose::tanh>}},
      {"TanhGrad", {tanh_gradient}},
      {"TruncateDiv", {truncate_div}},
      {"TruncateMod", {direct<ops::truncate_mod>}},
      {"Xdivy", {guarded<ops::div, 0>}},
      {"Xlog1py", {times_logarithm<ops::log1p>}},
      {"Xlogy", {times_logarithm<ops::log>}},
  });
}

}  // namespace graphmill::tensorflow
