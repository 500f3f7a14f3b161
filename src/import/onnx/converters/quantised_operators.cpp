// The com.microsoft ops on 8-bit tensors that ONNX Runtime's quantisation tools write.
#include "import/onnx/quantised.h"
#include "import/onnx/window.h"
#include "ops/common/type_rules.h"
#include "ops/elementwise/binary.h"
#include "ops/linalg/matmul.h"
#include "ops/nn/normalisation.h"
#include "ops/shape/movement.h"
#include "ops/shape/shape.h"

namespace graphmill::onnx {
namespace {

// Takes the float function of an op whose inputs are x, its scale and zero point, and those of the result.
template <Value* (*apply)(NodeContext&, Value*)>
Value* unary(NodeContext& node) {
  return quantise_output(node, apply(node, dequantise_input(node, 0)), 3, element_of(node.input(0)));
}

Value* sigmoid(NodeContext& node, Value* x) {
  return node.add(ops::activate, {x}, Activation{ActivationKind::sigmoid});
}

Value* float_leaky_relu(NodeContext& node, Value* x) {
  return node.add(ops::activate, {x}, Activation{ActivationKind::leaky_relu, node.real("alpha", 0.01F)});
}

// Before opset 13, Softmax took all axes from `axis` on as one.
Value* float_softmax(NodeContext& node, Value* x) {
  const bool joins_axes = node.integer("opset") < 13;
  const int64_t axis = node.integer("axis", -1);
  if (!joins_axes) return node.add(ops::softmax, {x}, SoftmaxAttributes{axis});
  Value* rows = node.add(ops::softmax, {node.add(ops::flatten, {x}, AxisAttributes{axis})});
  return reshape(node, rows, {node.add(ops::shape_of, {x})});
}

Value* float_average_pool(NodeContext& node, Value* x) {
  PoolAttributes pool = read_pool(node, node.flag("count_include_pad"));
  pool.window.channels_last = node.flag("channels_last");
  return node.add(ops::average_pool, {x}, pool);
}

Value* global_average_pool(NodeContext& node, Value* x) {
  Value* axes = node.flag("channels_last") ? list(node, counting(1, rank_of(x) - 1)) : axes_from(node, x, 2);
  return reduce(node, Reduction::mean, x, axes);
}

template <const Op& op>
Value* quantised_binary(NodeContext& node) {
  Value* y = node.add(op, {dequantise_input(node, 0), dequantise_input(node, 3)});
  return quantise_output(node, y, 6, element_of(node.input(0)));
}

Value* where(NodeContext& node) {
  Value* y = node.add(ops::where, {node.input(0), dequantise_input(node, 1), dequantise_input(node, 4)});
  return quantise_output(node, y, 7, element_of(node.input(1)));
}

Value* quantised_concat(NodeContext& node) {
  std::vector<Value*> parts;
  for (int first = 2; first < node.input_count(); first += 3) parts.push_back(dequantise_input(node, first));
  Value* y = node.add(ops::concat, parts, AxisAttributes{node.integer("axis")});
  return quantise_output(node, y, 0, element_of(node.input(2)));
}

Value* plus(NodeContext& node, Value* y, Value* addend) {
  if (addend == nullptr) return y;
  if (addend->type().shape && y->type().shape)
    require_broadcasts_to(*addend->type().shape, *y->type().shape, "the bias");
  return node.add(ops::add, {y, addend});
}

Value* quantised_gemm(NodeContext& node) {
  const MatMulAttributes layout{node.flag("transA"), node.flag("transB")};
  Value* scale = node.add(ops::mul, {node.input(4), scalar(node, node.real("alpha", 1), node.input(4))});
  Value* weights =
      dequantise(node, node.input(3), scale, node.optional_input(5), layout.transpose_right ? 0 : 1);
  Value* y = node.add(ops::mat_mul, {dequantise_input(node, 0), weights}, layout);
  if (Value* bias = node.optional_input(6)) {
    Value* step = node.add(ops::mul, {node.input(1), scale});
    y = plus(node, y, node.add(ops::mul, {cast(node, bias, ElementType::float32), step}));
  }
  if (node.optional_input(7) == nullptr) return y;
  return quantise_output(node, y, 7, element_of(node.input(0)));
}

Value* dynamic_quantise_mat_mul(NodeContext& node) {
  const auto [integers, scale, zero] = quantise_dynamically(node, node.input(0));
  Value* y = node.add(ops::mat_mul, {dequantise(node, integers, scale, zero), dequantise_input(node, 1)});
  return plus(node, y, node.optional_input(4));
}

Value* mat_mul_integer_to_float(NodeContext& node) {
  Value* y = node.add(ops::mat_mul, {dequantise(node, node.input(0), node.input(2), node.optional_input(4)),
                                     dequantise(node, node.input(1), node.input(3), node.optional_input(5))});
  return plus(node, cast(node, y, element_of(node.input(2))), node.optional_input(6));
}

}  // namespace

ConverterTable quantised_operator_converters() {
  return {
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_quantise_mat_mul},
      {"com.microsoft.MatMulIntegerToFloat", mat_mul_integer_to_float},
      {"com.microsoft.QGemm", quantised_gemm},
      {"com.microsoft.QLinearAdd", quantised_binary<ops::add>},
      {"com.microsoft.QLinearAveragePool", unary<float_average_pool>},
      {"com.microsoft.QLinearConcat", quantised_concat},
      {"com.microsoft.QLinearGlobalAveragePool", unary<global_average_pool>},
      {"com.microsoft.QLinearLeakyRelu", unary<float_leaky_relu>},
      {"com.microsoft.QLinearMul", quantised_binary<ops::mul>},
      {"com.microsoft.QLinearSigmoid", unary<sigmoid>},
      {"com.microsoft.QLinearSoftmax", unary<float_softmax>},
      {"com.microsoft.QLinearWhere", where},
  };
}

}  // namespace graphmill::onnx
