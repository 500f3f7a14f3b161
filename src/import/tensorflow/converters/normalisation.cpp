// Biases, batch normalisation and local response normalisation, with the gradients of the first two.
#include "ops/nn/normalisation.h"

#include "import/tensorflow/converters/requirements.h"
#include "import/tensorflow/node_context.h"
#include "ops/common/type_rules.h"
#include "ops/shape/shape.h"

namespace graphmill::tensorflow {
namespace {

// The channel axis of a tensor of any rank.
class Channels {
 public:
  Channels(NodeContext& node, Term x) : node_(node), x_(x) {
    const std::string format = node.text("data_format", "NHWC");
    if (format == "NCHW" || format == "NCDHW") {
      axis_ = 1;
    } else if (format != "NHWC" && format != "NDHWC") {
      fail(ErrorKind::unsupported, "the data format '{}' is not supported", format);
    }
  }

  int64_t axis() const { return axis_; }

  // Shapes a vector so that it broadcasts along the channels.
  Term spread(Term vector) const {
    if (axis_ == -1) return vector;
    const Term spatial_rank = x_.shape().shape() - 2;
    return vector.reshape({vector.shape(), spatial_rank.scalar(1).expand(spatial_rank)});
  }

  // Over all other axes of a value shaped like x.
  Term reduce(Reduction reduction, Term value) const {
    const Term rank = x_.shape().shape().apply(ops::squeeze);
    Term others =
        rank.scalar(axis_ == 1 ? 2 : 0).apply(ops::range, {axis_ == 1 ? rank : rank - 1, rank.scalar(1)});
    if (axis_ == 1) others = concat({node_.vector({0}), others});
    return value.apply(
        ops::reduce, {others},
        ReduceAttributes{.reduction = reduction, .keep_dims = false, .empty_means_all = false});
  }

  // How many elements each channel has.
  Term population() const { return x_.shape().reduce(Reduction::product, {0}) / x_.size(axis_); }

 private:
  NodeContext& node_;
  Term x_;
  int64_t axis_ = -1;
};

Outputs bias_add(NodeContext& node) {
  const Term x = node.input(0);
  require_rank(node.input(1)->type(), 1, "the bias");
  const Channels channels(node, x);
  const Term bias =
      with_shape(node.input(1), x.size(channels.axis()), "there must be a bias for each channel");
  return {x + channels.spread(bias)};
}

Outputs bias_add_gradient(NodeContext& node) {
  const Term gradient = node.input(0);
  return {Channels(node, gradient).reduce(Reduction::sum, gradient)};
}

float epsilon_of(const NodeContext& node) {
  return node.real("epsilon", 1e-4F);
}

// The reserved outputs hold the statistics that were used. The third has no meaning on a CPU.
Outputs fused_batch_norm(NodeContext& node) {
  const Term x = node.input(0);
  const Channels channels(node, x);
  Term mean = node.input(3);
  Term variance = node.input(4);
  Term running_mean = mean;
  Term running_variance = variance;
  if (node.flag("is_training", true)) {
    const Term wide = x.cast(mean.element());
    mean = channels.reduce(Reduction::mean, wide);
    const Term centred = wide - channels.spread(mean);
    variance = channels.reduce(Reduction::mean, centred * centred);
    const Term count = channels.population().cast(mean.element());
    const Term unbiased = variance * (count / max(count - 1, 1));
    // At a factor of 1 the old statistics may be empty.
    const double factor = node.real("exponential_avg_factor", 1);
    running_mean = factor == 1 ? mean : (running_mean * (1 - factor)) + (mean * factor);
    running_variance = factor == 1 ? unbiased : (running_variance * (1 - factor)) + (unbiased * factor);
  }
  const Term y = x.apply(ops::batch_norm, {node.input(1), node.input(2), mean, variance},
                         NormAttributes{.axis = channels.axis(), .epsilon = epsilon_of(node)});
  Outputs outputs{y, running_mean, running_variance, mean, variance};
  if (node.op().ends_with("V3")) outputs.push_back(mean.scalar(0));
  return outputs;
}

Outputs fused_batch_norm_gradient(NodeContext& node) {
  const Term scale = node.input(2);
  const Term gradient = node.input(0).cast(scale.element());
  const Term x = node.input(1).cast(scale.element());
  const Channels channels(node, x);
  const Term deviation = sqrt(node.input(4) + epsilon_of(node));
  const Term mean = node.input(3);
  Term of_scale = channels.reduce(Reduction::sum, gradient * (x - channels.spread(mean))) / deviation;
  const Term of_offset = channels.reduce(Reduction::sum, gradient);
  Term of_x = gradient * channels.spread(scale / deviation);
  if (node.flag("is_training", true)) {
    const Term count = channels.population().cast(scale.element());
    // The statistics of an empty batch are NaN.
    of_scale = where(count > 0, of_scale, 0);
    // What flows through the statistics is a scale and a shift of the normalised x.
    const Term factor = scale / deviation / count;
    of_x = of_x - x.apply(ops::batch_norm, {of_scale * factor, of_offset * factor, mean, node.input(4)},
                          NormAttributes{.axis = channels.axis(), .epsilon = epsilon_of(node)});
  }
  return {of_x.cast(node.input(1).element()), of_scale, of_offset};
}

Outputs local_response_norm(NodeContext& node) {
  const int64_t radius = node.integer("depth_radius", 5);
  if (radius < 0 || radius > largest_symbol_value)
    fail(ErrorKind::bad_model, "{} is not a valid radius", radius);
  const int64_t size = (2 * radius) + 1;
  const LocalResponseNormAttributes attributes{.size = size,
                                               .alpha = node.real("alpha", 1) * size,
                                               .beta = node.real("beta", 0.5F),
                                               .bias = node.real("bias", 1)};
  const Term x = node.input(0);
  require_rank(x->type(), 4, "the input");
  const Term pixels = x.reshape({x.size_over({0, 1, 2}), x.size(3)});
  return {pixels.apply(ops::local_response_norm, {}, attributes).reshape({x.shape()})};
}

}  // namespace

void add_normalisation_converters(ConverterTable& table) {
  constexpr std::string_view statistics = "y batch_mean batch_variance reserve_space_1 reserve_space_2";
  constexpr std::string_view gradients = "x_backprop scale_backprop offset_backprop";
  table.insert({
      {"BiasAdd", {bias_add}},
      {"BiasAddGrad", {bias_add_gradient}},
      {"BiasAddV1", {bias_add}},
      {"FusedBatchNorm", {fused_batch_norm, statistics}},
      {"FusedBatchNormGrad", {fused_batch_norm_gradient, gradients}},
      {"FusedBatchNormGradV2", {fused_batch_norm_gradient, gradients}},
      {"FusedBatchNormGradV3", {fused_batch_norm_gradient, gradients}},
      {"FusedBatchNormV2", {fused_batch_norm, statistics}},
      {"FusedBatchNormV3",
       {fused_batch_norm, "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3"}},
      {"LRN", {local_response_norm}},
  });
}

}  // namespace graphmill::tensorflow
