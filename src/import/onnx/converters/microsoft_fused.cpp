// The ops into which ONNX Runtime's optimisers fuse others, taken apart again for our own passes.
#include "import/onnx/attention_pieces.h"
#include "import/onnx/converters.h"
#include "import/onnx/window.h"
#include "ops/common/type_rules.h"
#include "ops/elementwise/activation.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/indexing/indexing.h"
#include "ops/linalg/matmul.h"
#include "ops/nn/normalisation.h"
#include "ops/shape/movement.h"

namespace graphmill::onnx {
namespace {

template <ActivationKind kind>
Value* biased_activation(NodeContext& node) {
  return node.add(ops::activate, {sum_of(node, node.input(0), node.optional_input(1))}, Activation{kind});
}

Value* quick_gelu(NodeContext& node) {
  Value* x = node.input(0);
  const float alpha = node.real("alpha", 1.702F);
  if (alpha == 1) return node.add(ops::activate, {x}, Activation{ActivationKind::silu});
  Value* scaled = with_scalar(node, ops::mul, x, alpha);
  return node.add(ops::mul, {x, node.add(ops::activate, {scaled}, Activation{ActivationKind::sigmoid})});
}

Value* bias_split_gelu(NodeContext& node) {
  Value* sum = node.add(ops::add, {node.input(0), node.input(1)});
  const Node& halves = node.add(ops::split, {sum}, SplitAttributes{-1, 2})->producer();
  Value* gate = node.add(ops::activate, {&halves.output(1)}, Activation{ActivationKind::gelu});
  return node.add(ops::mul, {&halves.output(0), gate});
}

Value* bias_add(NodeContext& node) {
  return sum_of(node, sum_of(node, node.input(0), node.input(1)), node.input(2));
}

// By the attribute `activation`, with as many of alpha and beta as it takes.
Value* fused_activation(NodeContext& node, Value* x, float alpha, float beta) {
  const auto activation = node.choice<Activation>(
      "activation", {{"", {}},
                     {"Clip", {ActivationKind::clip, alpha, beta}},
                     {"HardSigmoid", {ActivationKind::hard_sigmoid, alpha, beta}},
                     {"LeakyRelu", {ActivationKind::leaky_relu, alpha}},
                     {"Relu", {ActivationKind::clip, 0, std::numeric_limits<float>::infinity()}},
                     {"Sigmoid", {ActivationKind::sigmoid}},
                     {"Tanh", {ActivationKind::tanh}}});
  return activation.kind == ActivationKind::none ? x : node.add(ops::activate, {x}, activation);
}

Value* fused_conv(NodeContext& node) {
  std::vector<Value*> inputs = {node.input(0), node.input(1)};
  if (Value* bias = node.optional_input(2)) inputs.push_back(bias);
  Value* y = node.add(ops::conv, inputs, read_conv(node, node.input(1)));
  std::vector<double> parameters = node.reals("activation_params");
  parameters.resize(2);
  return fused_activation(node, sum_of(node, y, node.optional_input(3)), static_cast<float>(parameters[0]),
                          static_cast<float>(parameters[1]));
}

Value* fused_gemm(NodeContext& node) {
  const bool is_leaky = node.text("activation", "") == "LeakyRelu";
  return fused_activation(node, all_converters().at("Gemm")(node),
                          node.real("activation_alpha", is_leaky ? 0.01F : 0.2F),
                          node.real("activation_beta", 0.5F));
}

Value* fused_mat_mul(NodeContext& node) {
  // The first axis moves behind the batch axes.
  const auto operand = [&](int index, std::string_view flag) {
    Value* x = node.input(index);
    if (!node.flag(flag) || rank_of(x) < 3) return x;
    Shape order = counting(1, rank_of(x));
    order.insert(order.end() - 1, 0);
    return transpose(node, x, order);
  };
  Value* left = operand(0, "transBatchA");
  Value* right = operand(1, "transBatchB");
  Value* product = node.add(ops::mat_mul, {left, right},
                            MatMulAttributes{node.flag("transA") && !left->type().has_rank(1),
                                             node.flag("transB") && !right->type().has_rank(1)});
  const float alpha = node.real("alpha", 1);
  return alpha == 1 ? product : with_scalar(node, ops::mul, product, alpha);
}

// Over the last axis. The shift may be null.
Value* normalise(NodeContext& node, Value* x, Value* scale, Value* shift) {
  std::vector<Value*> inputs = {x, scale};
  if (shift != nullptr) inputs.push_back(shift);
  return node.add(ops::layer_norm, inputs, NormAttributes{-1, node.real("epsilon", 1e-12F)});
}

// What a skip normalisation normalises, which is also its last output.
Value* skip_sum(NodeContext& node, int bias_input) {
  Value* sum = sum_of(node, sum_of(node, node.input(0), node.optional_input(bias_input)), node.input(1));
  node.set_output(3, sum);
  return sum;
}

Value* skip_layer_norm(NodeContext& node) {
  return normalise(node, skip_sum(node, 4), node.input(2), node.optional_input(3));
}

Value* skip_rms_norm(NodeContext& node) {
  Value* x = widen(node, skip_sum(node, 3));
  Value* square = reduce(node, Reduction::mean, node.add(ops::mul, {x, x}), list(node, {-1}));
  Value* spread = node.add(ops::sqrt, {with_scalar(node, ops::add, square, node.real("epsilon", 1e-12F))});
  Value* scale = node.input(2);
  return node.add(ops::mul, {cast(node, node.add(ops::div, {x, spread}), element_of(scale)), scale});
}

Value* embed_layer_norm(NodeContext& node) {
  Value* tokens = node.input(0);
  require_rank(tokens->type(), 2, "input_ids");
  Value* positions = node.optional_input(8);
  if (positions == nullptr) positions = range_below(node, size_on(node, tokens, 1));
  Value* sum = node.add(ops::add, {node.add(ops::gather, {node.input(2), tokens}),
                                   node.add(ops::gather, {node.input(3), positions})});
  if (Value* segments = node.optional_input(1))
    sum = node.add(ops::add, {sum, node.add(ops::gather, {node.input(4), segments})});
  node.set_output(2, sum);

  // It only says whether the lengths are an output.
  node.ignore("mask_index_type");
  Value* mask = node.optional_input(7);
  Value* counted = mask != nullptr ? cast(node, with_scalar(node, ops::equal, mask, 1), ElementType::int32)
                                   : with_scalar(node, ops::mul, tokens, 0);
  node.set_output(1, drop_axes(node, reduce(node, Reduction::sum, counted, list(node, {1})), {1}));
  return normalise(node, sum, node.input(5), node.input(6));
}

Value* fused_group_norm(NodeContext& node) {
  require_rank(node.input(0)->type(), 4, "X");
  const bool is_channels_last = node.flag("channels_last", true);
  Value* x = widen(node, node.input(0));
  if (is_channels_last) x = transpose(node, x, {0, 3, 1, 2});
  Value* count = list(node, {read_count(node, "groups")});
  Value* group_size = node.add(ops::div, {size_on(node, x, 1), count});
  Value* groups = reshape(node, x, {size_on(node, x, 0), count, group_size, size_over(node, x, {2, 3})});
  groups = node.add(ops::layer_norm, {groups}, NormAttributes{2, node.real("epsilon", 1e-5F)});
  const auto by_channel = [&](int index) {
    return insert_axes(node, cast(node, node.input(index), element_of(x)), {1, 2});
  };
  Value* y = sum_of(node, node.add(ops::mul, {reshape_like(node, groups, x), by_channel(1)}), by_channel(2));
  if (node.flag("activation")) y = node.add(ops::activate, {y}, Activation{ActivationKind::silu});
  return cast(node, is_channels_last ? transpose(node, y, {0, 2, 3, 1}) : y, element_of(node.input(0)));
}

}  // namespace

ConverterTable microsoft_fused_converters() {
  return {
      // ONNX Runtime keeps this one in the standard's domain.
      {"SimplifiedLayerNormalization",
       [](NodeContext& node) { return all_converters().at("RMSNormalization")(node); }},
      {"com.microsoft.BiasAdd", bias_add},
      {"com.microsoft.BiasGelu", biased_activation<ActivationKind::gelu>},
      {"com.microsoft.BiasSplitGelu", bias_split_gelu},
      {"com.microsoft.EmbedLayerNormalization", embed_layer_norm},
      {"com.microsoft.FastGelu", biased_activation<ActivationKind::gelu_tanh>},
      {"com.microsoft.FusedConv", fused_conv},
      {"com.microsoft.FusedGemm", fused_gemm},
      {"com.microsoft.FusedMatMul", fused_mat_mul},
      {"com.microsoft.Gelu", biased_activation<ActivationKind::gelu>},
      {"com.microsoft.GroupNorm", fused_group_norm},
      {"com.microsoft.QuickGelu", quick_gelu},
      {"com.microsoft.SkipLayerNormalization", skip_layer_norm},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_rms_norm},
  };
}

}  // namespace graphmill::onnx
