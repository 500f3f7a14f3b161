// Convolution, pooling and patches, with their gradients.
#include <algorithm>

#include "import/tensorflow/node_context.h"
#include "ops/common/float_limits.h"
#include "ops/nn/convolution.h"
#include "ops/nn/gradients.h"
#include "ops/nn/patches.h"
#include "ops/nn/sliding.h"

namespace graphmill::tensorflow {
namespace {

// `before`, then `count` numbers from `first` on, then `after`.
Shape axis_order(Shape before, int64_t first, int64_t count, const Shape& after = {}) {
  for (int64_t index = 0; index < count; ++index) before.push_back(first + index);
  before.insert(before.end(), after.begin(), after.end());
  return before;
}

// A node's window. TensorFlow's lists have entries for the batch and the channels too.
struct NodeWindow {
  NodeWindow(const NodeContext& node, const Shape& strides, std::string_view dilations = "dilations")
      : rank(std::ssize(strides) - 2) {
    if (rank < 1) fail(ErrorKind::bad_model, "the strides {} are too few", to_string(strides));
    const std::string format = node.text("data_format", "NHWC");
    window.channels_last = format == "NHWC" || format == "NDHWC" || format == "CHANNELS_LAST";
    if (!window.channels_last && format != "NCHW" && format != "NCDHW" && format != "CHANNELS_FIRST")
      fail(ErrorKind::unsupported, "the data format '{}' is not supported", format);
    window.strides = spatial(strides, 1, "strides");
    if (const Shape& listed = node.list(dilations).integers; !listed.empty())
      window.dilations = spatial(listed, 1, dilations);
    read_padding(node);
    check_window(window, rank);
  }
  explicit NodeWindow(const NodeContext& node) : NodeWindow(node, node.list("strides").integers) {}

  int64_t channel_axis() const { return window.channels_last ? rank + 1 : 1; }
  Shape spatial_axes() const { return axis_order({}, window.channels_last ? 1 : 2, rank); }

  Shape spatial(const Shape& list, int64_t neutral, std::string_view what) const {
    if (std::ssize(list) != rank + 2)
      fail(ErrorKind::bad_model, "the {} must have {} entries, but are {}", what, rank + 2, to_string(list));
    if (list[0] != neutral || list[channel_axis()] != neutral)
      fail(ErrorKind::unsupported, "the {} must be {} for the batch and the channels", what, neutral);
    return {list.begin() + spatial_axes().front(), list.begin() + spatial_axes().back() + 1};
  }

  void read_padding(const NodeContext& node) {
    const std::string padding = node.text("padding");
    if (padding == "SAME") window.padding = Padding::same_upper;
    if (padding == "SAME" || padding == "VALID") return;
    if (padding != "EXPLICIT") fail(ErrorKind::bad_model, "there is no padding '{}'", padding);
    const Shape& pairs = node.list("explicit_paddings").integers;
    for (const size_t side : {0, 1}) {
      Shape pads;
      for (size_t index = side; index < pairs.size(); index += 2) pads.push_back(pairs[index]);
      for (const int64_t pad : spatial(pads, 0, "explicit paddings")) window.pads.push_back(pad);
    }
  }

  // Of spatial axes.
  int64_t rank;
  Window window;
};

std::optional<int64_t> constant_size(const Value* value, int64_t axis, const NodeWindow& layout) {
  const TensorType& type = value->type();
  if (!type.has_rank(layout.rank + 2) || !type.dim(axis).is_constant()) return std::nullopt;
  return type.dim(axis).value();
}

// A filter [taps..., in / groups, out] as our weights [out, in / groups, taps...].
struct Weights {
  Term values;
  int64_t groups;
};

// Where `channels` is unknown there is one group, which Conv checks when it runs.
Weights dense_weights(NodeContext& node, const NodeWindow& layout, std::optional<int64_t> channels) {
  const Term filter = node.input(1);
  const int64_t each = constant_size(filter, layout.rank, layout).value_or(0);
  const int64_t groups =
      channels && each > 0 ? std::max<int64_t>(*channels / each, 1) : node.integer("groups", 1);
  return {filter.transpose(axis_order({layout.rank + 1, layout.rank}, 0, layout.rank)), groups};
}

int64_t depthwise_groups(std::optional<int64_t> first_clue, std::optional<int64_t> second_clue) {
  if (!first_clue && !second_clue)
    fail(ErrorKind::unsupported, "the number of channels must be known before the model runs");
  return first_clue ? *first_clue : *second_clue;
}

// The filter is [taps..., in, multiplier].
Weights depthwise_weights(NodeContext& node, const NodeWindow& layout, std::optional<int64_t> channels) {
  const Term filter = node.input(1);
  const Term moved = filter.transpose(axis_order({layout.rank, layout.rank + 1}, 0, layout.rank));
  return {moved.reshape({-1, 1, filter.sizes(axis_order({}, 0, layout.rank))}),
          depthwise_groups(constant_size(filter, layout.rank, layout), channels)};
}

template <auto read_weights>
Outputs convolve(NodeContext& node) {
  if (node.integer("batch_dims", 1) != 1) fail(ErrorKind::unsupported, "there must be one batch axis");
  const NodeWindow layout(node);
  const Term x = node.input(0);
  const Weights weights = read_weights(node, layout, constant_size(x, layout.channel_axis(), layout));
  return {node.add(ops::conv, {x, weights.values},
                   ConvAttributes{.window = layout.window, .groups = weights.groups})};
}

// The sizes that input `index` lists or, in some versions of the gradient ops, has.
Term given_sizes(NodeContext& node, int index) {
  const Term given = node.input(index);
  return is_float(given.element()) ? given.shape() : given.cast(ElementType::int64);
}

template <auto read_weights>
Outputs input_gradient(NodeContext& node) {
  const NodeWindow layout(node);
  const Term sizes = given_sizes(node, 0);
  const Term gradient = node.input(2);
  const TensorType& listed = sizes->type();
  const bool lists_only_spatial = listed.constant_shape() == Shape{layout.rank};
  std::optional<int64_t> channels;
  if (listed.contents && std::ssize(*listed.contents) == layout.rank + 2) {
    const Dim& size = (*listed.contents)[layout.channel_axis()];
    if (size.is_constant()) channels = size.value();
  }
  const Weights weights = read_weights(node, layout, channels);
  const Term inputs = lists_only_spatial ? sizes : sizes.gather(layout.spatial_axes());
  const Term result = gradient.apply(ops::conv_input_gradient, {weights.values, inputs},
                                     ConvAttributes{.window = layout.window, .groups = weights.groups});
  // The reshape checks the batch and the channels.
  return {lists_only_spatial ? result : result.reshape({sizes})};
}

template <bool is_depthwise>
Outputs filter_gradient(NodeContext& node) {
  const NodeWindow layout(node);
  const auto channels_last = [&](int index) {
    const Term images = node.input(index);
    return layout.window.channels_last ? images : images.transpose(axis_order({0}, 2, layout.rank, {1}));
  };
  Window window = layout.window;
  window.channels_last = true;
  const Term sizes = given_sizes(node, 1);
  // A depthwise filter [taps..., in, multiplier] has the elements of one with a group for each channel.
  const Term grouped = is_depthwise ? concat({sizes.gather(axis_order({}, 0, layout.rank)), node.vector({1}),
                                              sizes.gather({layout.rank}) * sizes.gather({layout.rank + 1})})
                                    : sizes;
  return {channels_last(0)
              .apply(ops::conv_filter_gradient, {channels_last(2), grouped}, window)
              .reshape({sizes})};
}

// The V2 ops have the window's sizes and the strides as their last inputs.
Shape pooling_list(const NodeContext& node, std::string_view name) {
  if (!node.op().ends_with("V2")) return node.list(name).integers;
  return node.required_integers(node.input_count() - (name == "strides" ? 1 : 2), name);
}

PoolAttributes read_pooling(const NodeContext& node) {
  const NodeWindow layout(node, pooling_list(node, "strides"));
  return {layout.spatial(pooling_list(node, "ksize"), 1, "window's sizes"), layout.window};
}

PoolAttributes read_max_pooling(const NodeContext& node) {
  PoolAttributes pool = read_pooling(node);
  for (size_t index = 0; index < pool.window.pads.size(); ++index) {
    const int64_t taps = pool.taps[index % pool.taps.size()];
    if (pool.window.pads[index] >= taps)
      fail(ErrorKind::bad_model, "the padding {} must be less than the window's size {}",
           pool.window.pads[index], taps);
  }
  const ElementType type = node.input(0)->type().element;
  pool.skips_nan = is_float(type);
  // Half floats may be pooled as float32, whose lowest number they cannot hold.
  if (is_float(type) && size_of(type) < sizeof(float)) pool.floor = static_cast<float>(-largest_finite(type));
  return pool;
}

// Set for a maximum over runs of that many channels, and over nothing else.
std::optional<int64_t> pooled_channels(const NodeContext& node) {
  const Shape taps = pooling_list(node, "ksize");
  if (taps.size() != 4 || taps[3] <= 1 || taps != Shape{1, 1, 1, taps[3]}) return std::nullopt;
  if (taps != pooling_list(node, "strides") || node.text("data_format", "NHWC") != "NHWC")
    return std::nullopt;
  return taps[3];
}

Outputs max_pool(NodeContext& node) {
  const Term x = node.input(0);
  if (const std::optional<int64_t> channels = pooled_channels(node)) {
    const Term run = node.vector({*channels});
    return {x.reshape({x.sizes({0, 1, 2}), x.size(3) / run, run}).reduce(Reduction::max, {4})};
  }
  const bool is_narrow_integer = is_integer(x.element()) && size_of(x.element()) <= 4;
  const Term floats = is_narrow_integer ? x.cast(ElementType::float64) : x;
  return {floats.apply(ops::max_pool, {}, read_max_pooling(node)).cast(x.element())};
}

Outputs average_pool(NodeContext& node) {
  return {node.add(ops::average_pool, {node.input(0)}, read_pooling(node))};
}

Outputs max_pool_gradient(NodeContext& node) {
  return {node.add(ops::max_pool_gradient, {node.input(0), node.input(2)}, read_max_pooling(node))};
}

Outputs average_pool_gradient(NodeContext& node) {
  const Term gradient = node.input(1);
  const Term zeros = gradient.scalar(0).expand(node.input(0));
  return {zeros.apply(ops::average_pool_gradient, {gradient}, read_pooling(node))};
}

Outputs extract_patches(NodeContext& node) {
  const NodeWindow layout(node, node.list("strides").integers, "rates");
  const Shape taps = layout.spatial(node.list("ksizes").integers, 1, "window's sizes");
  return {node.add(ops::patches, {node.input(0)}, PoolAttributes{.taps = taps, .window = layout.window})};
}

}  // namespace

void add_window_converters(ConverterTable& table) {
  table.insert({
      {"AvgPool", {average_pool}},
      {"AvgPool3D", {average_pool}},
      {"AvgPool3DGrad", {average_pool_gradient}},
      {"AvgPoolGrad", {average_pool_gradient}},
      {"Conv", {convolve<dense_weights>}},
      {"Conv2D", {convolve<dense_weights>}},
      {"Conv2DBackpropFilter", {filter_gradient<false>}},
      {"Conv2DBackpropFilterV2", {filter_gradient<false>}},
      {"Conv2DBackpropInput", {input_gradient<dense_weights>}},
      {"Conv2DBackpropInputV2", {input_gradient<dense_weights>}},
      {"Conv3D", {convolve<dense_weights>}},
      {"Conv3DBackpropFilterV2", {filter_gradient<false>}},
      {"Conv3DBackpropInputV2", {input_gradient<dense_weights>}},
      {"DepthwiseConv2dNative", {convolve<depthwise_weights>}},
      {"DepthwiseConv2dNativeBackpropFilter", {filter_gradient<true>}},
      {"DepthwiseConv2dNativeBackpropInput", {input_gradient<depthwise_weights>}},
      {"ExtractImagePatches", {extract_patches}},
      {"ExtractVolumePatches", {extract_patches}},
      {"MaxPool", {max_pool}},
      {"MaxPool3D", {max_pool}},
      {"MaxPool3DGrad", {max_pool_gradient}},
      {"MaxPoolGrad", {max_pool_gradient}},
      {"MaxPoolGradV2", {max_pool_gradient}},
      {"MaxPoolV2", {max_pool}},
  });
}

}  // namespace graphmill::tensorflow
