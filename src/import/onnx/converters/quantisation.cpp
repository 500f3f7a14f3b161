// The standard's quantised ops, and the forms of them that com.microsoft widens.
#include "ops/quantised/quantisation.h"

#include "import/onnx/data_types.h"
#include "import/onnx/quantised.h"
#include "import/onnx/window.h"
#include "ops/common/type_rules.h"
#include "ops/elementwise/binary.h"
#include "ops/indexing/indexing.h"
#include "ops/linalg/matmul.h"
#include "ops/shape/shape.h"

namespace graphmill::onnx {
namespace {

constexpr ElementType float32 = ElementType::float32;

bool has_one_element(const Value* value) {
  return value->type().shape && product(*value->type().shape) == 1;
}

Value* number(NodeContext& node, ElementType type, int64_t value) {
  return node.constant(Tensor::from_integers(type, {}, {value}));
}

// Where a scale or zero point applies: everywhere, along an axis, or to blocks of an axis.
struct Granularity {
  explicit Granularity(NodeContext& node)
      : axis(node.integer("axis", 1)), block(node.integer("block_size", 0)) {
    if (block < 0) fail(ErrorKind::bad_model, "block_size is {}", block);
    if (has_one_element(node.input(1))) block = 0;
  }

  Value* spread(NodeContext& node, Value* parameter, Value* x) const {
    if (block == 0 || has_one_element(parameter)) return along(node, parameter, axis, x);
    Value* length = reshape(node, size_on(node, x, axis), {list(node, {})});
    Value* positions = node.add(ops::range, {scalar(node, 0, length), length, scalar(node, 1, length)});
    Value* blocks = node.add(ops::div, {positions, number(node, ElementType::int64, block)});
    return node.add(ops::gather, {parameter, blocks}, AxisAttributes{axis});
  }

  int64_t axis;
  int64_t block;
};

int64_t data_type_or(NodeContext& node, std::string_view attribute, int64_t fallback) {
  const int64_t data_type = node.integer(attribute, 0);
  return data_type != 0 ? data_type : fallback;
}

Value* quantise_linear(NodeContext& node) {
  const Granularity granularity(node);
  const bool saturates = node.flag("saturate", true);
  Value* zero = node.optional_input(2);
  const int64_t target = data_type_or(
      node, "output_dtype", zero != nullptr ? node.data_type(zero) : data_type_of(ElementType::uint8));
  if (zero != nullptr && node.data_type(zero) != target)
    fail(ErrorKind::bad_model, "output_dtype is not the zero point's type");
  ElementType precision =
      element_type_of(data_type_or(node, "precision", data_type_of(element_of(node.input(1)))));
  if (!is_float(precision)) precision = ElementType::float64;

  Value* x = cast(node, node.input(0), precision);
  Value* scale = granularity.spread(node, cast(node, node.input(1), precision), x);
  zero = zero != nullptr ? granularity.spread(node, zero, x) : number(node, holder_type_of(target), 0);
  if (precision != float32 || find_small_float(target)) {
    x = cast(node, node.add(ops::div, {x, scale}), float32);
    scale = scalar(node, 1, x);
  }
  if (find_small_float(target))
    return cast_to_data_type(node, node.add(ops::add, {x, zero}), target, {.saturates = saturates});
  return node.with_data_type(
      node.add(ops::quantise, {x, scale, zero}, QuantiseAttributes{narrow_bits(target)}), target);
}

Value* dequantise_linear(NodeContext& node) {
  const Granularity granularity(node);
  const ElementType result =
      element_type_of(data_type_or(node, "output_dtype", data_type_of(element_of(node.input(1)))));
  Value* x = node.input(0);
  Value* scale = cast(node, node.input(1), float32);
  Value* zero = node.optional_input(2);
  Value* y = nullptr;
  if (is_float(element_of(x))) {
    y = zero != nullptr ? node.add(ops::sub, {x, granularity.spread(node, zero, x)}) : x;
    y = node.add(ops::mul, {y, granularity.spread(node, scale, x)});
  } else if (granularity.block != 0) {
    y = node.add(ops::dequantise_blocks, {x, scale, zero != nullptr ? zero : scalar(node, 0, x)},
                 BlockAttributes{granularity.axis, granularity.block});
  } else {
    y = dequantise(node, x, scale, zero, granularity.axis);
  }
  return cast(node, y, result);
}

Value* dynamic_quantise_linear(NodeContext& node) {
  const auto [integers, scale, zero] = quantise_dynamically(node, node.input(0));
  node.set_output(1, scale);
  node.set_output(2, zero);
  return integers;
}

// In float64, the sums of such operands are exact.
Value* centred(NodeContext& node, int index, int64_t axis) {
  Value* x = node.input(index);
  if (!is_byte(element_of(x))) fail(ErrorKind::bad_model, "the operands must be int8 or uint8");
  Value* zero = along(node, node.optional_input(index + 2), axis, x);
  return node.add(ops::dequantise,
                  {x, number(node, ElementType::float64, 1), zero != nullptr ? zero : scalar(node, 0, x)});
}

Value* mat_mul_integer(NodeContext& node) {
  return cast(node, node.add(ops::mat_mul, {centred(node, 0, -2), centred(node, 1, -1)}), ElementType::int32);
}

Value* conv_integer(NodeContext& node) {
  Value* sums =
      node.add(ops::conv, {centred(node, 0, 1), centred(node, 1, 0)}, read_conv(node, node.input(1)));
  return cast(node, sums, ElementType::int32);
}

Value* linear_mat_mul(NodeContext& node) {
  if (!is_byte(element_of(node.input(7))))
    fail(ErrorKind::unsupported, "only int8 and uint8 results are supported");
  Value* y = node.add(ops::mat_mul, {dequantise_input(node, 0, -2), dequantise_input(node, 3)});
  return node.add(ops::quantise, {y, along(node, cast(node, node.input(6), float32), -2, y),
                                  along(node, node.input(7), -2, y)});
}

Value* linear_conv(NodeContext& node) {
  ConvAttributes attributes = read_conv(node, node.input(3));
  attributes.window.channels_last = node.flag("channels_last");
  std::vector<Value*> operands = {dequantise_input(node, 0, 1), dequantise_input(node, 3, 0)};
  if (Value* bias = node.optional_input(8))
    operands.push_back(dequantise(node, bias, node.add(ops::mul, {node.input(1), node.input(4)}), nullptr));
  return quantise_output(node, node.add(ops::conv, operands, attributes), 6, element_of(node.input(0)));
}

}  // namespace

Value* along(NodeContext& node, Value* parameter, int64_t axis, const Value* x) {
  if (parameter == nullptr || parameter->type().has_rank(0)) return parameter;
  if (has_one_element(parameter)) return node.add(ops::squeeze, {parameter});
  if (rank_of(parameter) == 1) parameter = align_at(node, parameter, axis, x);
  if (x->type().shape && parameter->type().shape)
    require_broadcasts_to(*parameter->type().shape, *x->type().shape, "each scale and zero point");
  return parameter;
}

Value* dequantise(NodeContext& node, Value* x, Value* scale, Value* zero, int64_t axis) {
  return node.add(ops::dequantise, {x, along(node, cast(node, scale, float32), axis, x),
                                    zero != nullptr ? along(node, zero, axis, x) : scalar(node, 0, x)});
}

Value* dequantise_input(NodeContext& node, int first, int64_t axis) {
  return dequantise(node, node.input(first), node.input(first + 1), node.optional_input(first + 2), axis);
}

Value* quantise_output(NodeContext& node, Value* y, int first, ElementType type) {
  Value* zero = along(node, node.optional_input(first + 1), -1, y);
  return node.add(ops::quantise,
                  {y, along(node, node.input(first), -1, y), zero != nullptr ? zero : number(node, type, 0)});
}

std::array<Value*, 3> quantise_dynamically(NodeContext& node, Value* x) {
  Value* scale = node.add(ops::choose_quantisation, {x});
  Value* zero = &scale->producer().output(1);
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
