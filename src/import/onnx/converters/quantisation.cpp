// The standard's quantised ops, and the forms of them that com.microsoft widens.
#include "ops/quantised/quantisation.h"

#include "import/onnx/data_types.h"
#include "import/onnx/quantised.h"
#include "import/onnx/window.h"
#include "ops/common/type_rules.h"
#include "ops/shape/shape.h"

namespace graphmill::onnx {
namespace {

constexpr ElementType float32 = ElementType::float32;

bool has_one_element(const Value* value) {
  return value->type().shape && product(*value->type().shape) == 1;
}

// Where a scale or zero point applies: everywhere, along an axis, or to blocks of an axis.
struct Granularity {
  explicit Granularity(NodeContext& node)
      : axis(node.integer("axis", 1)), block(node.integer("block_size", 0)) {
    if (block < 0) fail(ErrorKind::bad_model, "block_size is {}", block);
    if (has_one_element(node.input(1))) block = 0;
  }

  Term spread(Term parameter, Term x) const {
    if (block == 0 || has_one_element(parameter)) return along(parameter, axis, x);
    return parameter.gather(indices_below(x.size(axis)) / block, axis);
  }

  int64_t axis;
  int64_t block;
};

int64_t data_type_or(NodeContext& node, std::string_view attribute, int64_t fallback) {
  const int64_t data_type = node.integer(attribute, 0);
  return data_type != 0 ? data_type : fallback;
}

Term quantise_linear(NodeContext& node) {
  const Granularity granularity(node);
  const bool saturates = node.flag("saturate", true);
  Term zero = node.optional_input(2);
  const int64_t target = data_type_or(
      node, "output_dtype", zero != nullptr ? node.data_type(zero) : data_type_of(ElementType::uint8));
  if (zero != nullptr && node.data_type(zero) != target)
    fail(ErrorKind::bad_model, "output_dtype is not the zero point's type");
  ElementType precision =
      element_type_of(data_type_or(node, "precision", data_type_of(node.input(1).element())));
  if (!is_float(precision)) precision = ElementType::float64;

  Term x = node.input(0).cast(precision);
  Term scale = granularity.spread(node.input(1).cast(precision), x);
  zero = zero != nullptr ? granularity.spread(zero, x) : node.scalar(0, holder_type_of(target));
  if (precision != float32 || find_small_float(target)) {
    x = (x / scale).cast(float32);
    scale = x.scalar(1);
  }
  if (find_small_float(target)) return cast_to_data_type(node, x + zero, target, {.saturates = saturates});
  return node.with_data_type(
      node.add(ops::quantise, {x, scale, zero}, QuantiseAttributes{narrow_bits(target)}), target);
}

Term dequantise_linear(NodeContext& node) {
  const Granularity granularity(node);
  const ElementType result =
      element_type_of(data_type_or(node, "output_dtype", data_type_of(node.input(1).element())));
  const Term x = node.input(0);
  const Term scale = node.input(1).cast(float32);
  const Term zero = node.optional_input(2);
  Term y;
  if (is_float(x.element())) {
    y = zero != nullptr ? x - granularity.spread(zero, x) : x;
    y = y * granularity.spread(scale, x);
  } else if (granularity.block != 0) {
    y = node.add(ops::dequantise_blocks, {x, scale, zero != nullptr ? zero : x.scalar(0)},
                 BlockAttributes{.axis = granularity.axis, .block = granularity.block});
  } else {
    y = dequantise(x, scale, zero, granularity.axis);
  }
  return y.cast(result);
}

Term dynamic_quantise_linear(NodeContext& node) {
  const auto [integers, scale, zero] = quantise_dynamically(node, node.input(0));
  node.set_output(1, scale);
  node.set_output(2, zero);
  return integers;
}

// In float64, the sums of such operands are exact.
Term centred(NodeContext& node, int index, int64_t axis) {
  const Term x = node.input(index);
  if (!is_byte(x.element())) fail(ErrorKind::bad_model, "the operands must be int8 or uint8");
  const Term zero = along(node.optional_input(index + 2), axis, x);
  return node.add(ops::dequantise,
                  {x, node.scalar(1, ElementType::float64), zero != nullptr ? zero : x.scalar(0)});
}

Term mat_mul_integer(NodeContext& node) {
  return matmul(centred(node, 0, -2), centred(node, 1, -1)).cast(ElementType::int32);
}

Term conv_integer(NodeContext& node) {
  const Term sums =
      node.add(ops::conv, {centred(node, 0, 1), centred(node, 1, 0)}, read_conv(node, node.input(1)));
  return sums.cast(ElementType::int32);
}

Term linear_mat_mul(NodeContext& node) {
  if (!is_byte(node.input(7).element()))
    fail(ErrorKind::unsupported, "only int8 and uint8 results are supported");
  const Term y = matmul(dequantise_input(node, 0, -2), dequantise_input(node, 3));
  return node.add(ops::quantise, {y, along(node.input(6).cast(float32), -2, y), along(node.input(7), -2, y)});
}

Term linear_conv(NodeContext& node) {
  ConvAttributes attributes = read_conv(node, node.input(3));
  attributes.window.channels_last = node.flag("channels_last");
  std::vector<Value*> operands = {dequantise_input(node, 0, 1), dequantise_input(node, 3, 0)};
  if (const Term bias = node.optional_input(8))
    operands.push_back(dequantise(bias, node.input(1) * node.input(4), nullptr));
  return quantise_output(node, node.add(ops::conv, operands, attributes), 6, node.input(0).element());
}

}  // namespace

Term along(Term parameter, int64_t axis, Term x) {
  if (parameter == nullptr || parameter->type().has_rank(0)) return parameter;
  if (has_one_element(parameter)) return parameter.apply(ops::squeeze);
  if (parameter.rank() == 1) parameter = parameter.aligned_at(axis, x);
  if (x->type().shape && parameter->type().shape)
    require_broadcasts_to(*parameter->type().shape, *x->type().shape, "each scale and zero point");
  return parameter;
}

Term dequantise(Term x, Term scale, Term zero, int64_t axis) {
  return x.apply(ops::dequantise,
                 {along(scale.cast(float32), axis, x), zero != nullptr ? along(zero, axis, x) : x.scalar(0)});
}

Term dequantise_input(NodeContext& node, int first, int64_t axis) {
  return dequantise(node.input(first), node.input(first + 1), node.optional_input(first + 2), axis);
}

Term quantise_output(NodeContext& node, Term y, int first, ElementType type) {
  const Term zero = along(node.optional_input(first + 1), -1, y);
  return node.add(ops::quantise,
                  {y, along(node.input(first), -1, y), zero != nullptr ? zero : node.scalar(0, type)});
}

std::array<Term, 3> quantise_dynamically(NodeContext& node, Term x) {
  const Term scale = node.add(ops::choose_quantisation, {x});
  const Term zero = scale.output(1);
  return {node.add(ops::quantise, {x, scale, zero}), scale, zero};
}

ConverterTable quantisation_converters() {
  return {
      {"ConvInteger", conv_integer},
      {"DequantizeLinear", dequantise_linear},
      {"DynamicQuantizeLinear", dynamic_quantise_linear},
      {"MatMulInteger", mat_mul_integer},
      {"QLinearConv", linear_conv},
      {"QLinearMatMul", linear_mat_mul},
      {"QuantizeLinear", quantise_linear},
      {"com.microsoft.DequantizeLinear", dequantise_linear},
      {"com.microsoft.QLinearConv", linear_conv},
      {"com.microsoft.QuantizeLinear", quantise_linear},
  };
}

}  // namespace graphmill::onnx
