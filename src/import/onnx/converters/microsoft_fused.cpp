// The ops into which ONNX Runtime's optimisers fuse others, taken apart again for our own passes.
#include "import/onnx/attention_pieces.h"
#include "import/onnx/converters.h"
#include "import/onnx/window.h"
#include "ops/common/type_rules.h"
#include "ops/linalg/matmul.h"
#include "ops/nn/normalisation.h"

namespace graphmill::onnx {
namespace {

template <ActivationKind kind>
Term biased_activation(NodeContext& node) {
  return sum_of(node.input(0), node.optional_input(1)).activate({kind});
}

Term quick_gelu(NodeContext& node) {
  const Term x = node.input(0);
  const float alpha = node.real("alpha", 1.702F);
  if (alpha == 1) return x.activate({ActivationKind::silu});
  return x * sigmoid(x * alpha);
}

Term bias_split_gelu(NodeContext& node) {
  const Term sum = node.input(0) + node.input(1);
  const std::vector<Term> halves = sum.split(2, -1);
  return halves[0] * halves[1].activate({ActivationKind::gelu});
}

Term bias_add(NodeContext& node) {
  return node.input(0) + node.input(1) + node.input(2);
}

// By the attribute `activation`, with as many of alpha and beta as it takes.
Term fused_activation(NodeContext& node, Term x, float alpha, float beta) {
  const auto activation = node.choice<Activation>(
      "activation", {{"", {}},
                     {"Clip", {ActivationKind::clip, alpha, beta}},
                     {"HardSigmoid", {ActivationKind::hard_sigmoid, alpha, beta}},
                     {"LeakyRelu", {ActivationKind::leaky_relu, alpha}},
                     {"Relu", {ActivationKind::clip, 0, std::numeric_limits<float>::infinity()}},
                     {"Sigmoid", {ActivationKind::sigmoid}},
                     {"Tanh", {ActivationKind::tanh}}});
  return activation.kind == ActivationKind::none ? x : x.activate(activation);
}

Term fused_conv(NodeContext& node) {
  std::vector<Value*> inputs = {node.input(0), node.input(1)};
  if (const Term bias = node.optional_input(2)) inputs.push_back(bias);
  const Term y = node.add(ops::conv, inputs, read_conv(node, node.input(1)));
  std::vector<double> parameters = node.reals("activation_params");
  parameters.resize(2);
  return fused_activation(node, sum_of(y, node.optional_input(3)), static_cast<float>(parameters[0]),
                          static_cast<float>(parameters[1]));
}

Term fused_gemm(NodeContext& node) {
  const bool is_leaky = node.text("activation", "") == "LeakyRelu";
  return fused_activation(node, all_converters().at("Gemm")(node),
                          node.real("activation_alpha", is_leaky ? 0.01F : 0.2F),
                          node.real("activation_beta", 0.5F));
}

Term fused_mat_mul(NodeContext& node) {
  // The first axis moves behind the batch axes.
  const auto operand = [&](int index, std::string_view flag) {
    const Term x = node.input(index);
    if (!node.flag(flag) || x.rank() < 3) return x;
    Shape order = counting(1, x.rank());
    order.insert(order.end() - 1, 0);
    return x.transpose(order);
  };
  const Term left = operand(0, "transBatchA");
  const Term right = operand(1, "transBatchB");
  const Term product =
      node.add(ops::mat_mul, {left, right},
               MatMulAttributes{.transpose_left = node.flag("transA") && !left->type().has_rank(1),
                                .transpose_right = node.flag("transB") && !right->type().has_rank(1)});
  const float alpha = node.real("alpha", 1);
  return alpha == 1 ? product : product * alpha;
}

// Over the last axis. The shift may be null.
Term normalise(NodeContext& node, Term x, Term scale, Term shift) {
  std::vector<Value*> inputs = {x, scale};
  if (shift != nullptr) inputs.push_back(shift);
  return node.add(ops::layer_norm, inputs,
                  LayerNormAttributes{.axis = -1, .epsilon = node.real("epsilon", 1e-12F)});
}

// What a skip normalisation normalises, which is also its last output.
Term skip_sum(NodeContext& node, int bias_input) {
  const Term sum = sum_of(sum_of(node.input(0), node.optional_input(bias_input)), node.input(1));
  node.set_output(3, sum);
  return sum;
}

Term skip_layer_norm(NodeContext& node) {
  return normalise(node, skip_sum(node, 4), node.input(2), node.optional_input(3));
}

Term skip_rms_norm(NodeContext& node) {
  const Term x = skip_sum(node, 3).widened();
  const Term normalised =
      node.add(ops::rms_norm, {x}, LayerNormAttributes{.epsilon = node.real("epsilon", 1e-12F)});
  const Term scale = node.input(2);
  return normalised.cast(scale.element()) * scale;
}

Term embed_layer_norm(NodeContext& node) {
  const Term tokens = node.input(0);
  require_rank(tokens->type(), 2, "input_ids");
  Term positions = node.optional_input(8);
  if (positions == nullptr) positions = indices_below(tokens.size(1));
  Term sum = node.input(2).gather(tokens) + node.input(3).gather(positions);
  if (const Term segments = node.optional_input(1)) sum = sum + node.input(4).gather(segments);
  node.set_output(2, sum);

  // It only says whether the lengths are an output.
  node.ignore("mask_index_type");
  const Term mask = node.optional_input(7);
  const Term counted = mask != nullptr ? equal(mask, 1).cast(ElementType::int32) : tokens * 0;
  node.set_output(1, counted.reduce_keeping(Reduction::sum, {1}).squeeze({1}));
  return normalise(node, sum, node.input(5), node.input(6));
}

Term fused_group_norm(NodeContext& node) {
  require_rank(node.input(0)->type(), 4, "X");
  const bool is_channels_last = node.flag("channels_last", true);
  Term x = node.input(0).widened();
  if (is_channels_last) x = x.transpose({0, 3, 1, 2});
  const Term count = node.vector({read_count(node, "groups")});
  const Term group_size = x.size(1) / count;
  Term groups = x.reshape({x.size(0), count, group_size, x.size_over({2, 3})});
  groups = node.add(ops::layer_norm, {groups},
                    LayerNormAttributes{.axis = 2, .epsilon = node.real("epsilon", 1e-5F)});
  const auto by_channel = [&](int index) { return node.input(index).cast(x.element()).unsqueeze({1, 2}); };
  Term y = (groups.reshape({x.shape()}) * by_channel(1)) + by_channel(2);
  if (node.flag("activation")) y = y.activate({ActivationKind::silu});
  return (is_channels_last ? y.transpose({0, 2, 3, 1}) : y).cast(node.input(0).element());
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
