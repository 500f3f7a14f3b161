// Convolution and pooling.
#include "import/onnx/window.h"
#include "import/onnx/converters.h"
#include "ops/binary.h"
#include "ops/convolution.h"
#include "ops/pooling.h"

namespace graphmill::onnx {
namespace {

Window read_window(NodeContext& node) {
  Window window{.strides = node.integers("strides"),
                .dilations = node.integers("dilations"),
                .pads = node.integers("pads"),
                .padding = node.choice<Padding>("auto_pad", {{"NOTSET", Padding::listed},
                                                             {"", Padding::listed},
                                                             {"VALID", Padding::listed},
                                                             {"SAME_UPPER", Padding::same_upper},
                                                             {"SAME_LOWER", Padding::same_lower}})};
  // Some exporters write both, and then auto_pad rules.
  if (window.padding != Padding::listed || node.text("auto_pad", "") == "VALID") window.pads.clear();
  return window;
}

Value* conv(NodeContext& node) {
  return node.add(ops::conv, node.inputs(), read_conv(node, node.input(1)));
}

Value* conv_transpose(NodeContext& node) {
  Shape sizes = node.integers("output_shape");
  // Some exporters list the batch and the channels too.
  if (sizes.size() > 2 && node.input(1)->type().has_rank(static_cast<int>(sizes.size()))) {
    sizes.erase(sizes.begin(), sizes.begin() + 2);
  }
  return node.add(
      ops::conv_transpose, node.inputs(),
      ConvTransposeAttributes{read_conv(node, node.input(1)), node.integers("output_padding"), sizes});
}

Value* max_pool(NodeContext& node) {
  // It concerns only the indices, which are refused where they are used.
  node.ignore("storage_order");
  return node.add(ops::max_pool, node.inputs(), read_pool(node, false));
}

Value* average_pool(NodeContext& node) {
  return node.add(ops::average_pool, node.inputs(), read_pool(node, node.flag("count_include_pad")));
}

// A window's sum is its average times its size, provided that all windows have one size.
Value* lp_pool(NodeContext& node) {
  const PoolAttributes pool = read_pool(node, true);
  if (pool.ceil_mode) fail(ErrorKind::unsupported, "ceil_mode is not supported");
  const float p = node.real("p", 2);
  Value* average = node.add(ops::average_pool, {absolute_power(node, widen(node, node.input(0)), p)}, pool);
  Value* sum =
      node.add(ops::mul, {average, scalar(node, static_cast<double>(element_count(pool.taps)), average)});
  return cast(node, root(node, sum, p), element_of(node.input(0)));
}

template <Reduction reduction>
Value* global_pool(NodeContext& node) {
  return reduce(node, reduction, node.input(0), axes_from(node, node.input(0), 2));
}

Value* global_lp_pool(NodeContext& node) {
  Value* x = node.input(0);
  const float p = node.real("p", 2);
  Value* sum = reduce(node, Reduction::sum, absolute_power(node, widen(node, x), p), axes_from(node, x, 2));
  return cast(node, root(node, sum, p), element_of(x));
}

}  // namespace

ConvAttributes read_conv(NodeContext& node, const Value* filters) {
  const Shape taps = node.integers("kernel_shape");
  Dims expected = dims_of(taps);
  expected.insert(expected.begin(), 2, Dim::unknown());
  const TensorType& weights = filters->type();
  if (!taps.empty() && contradict(weights, {weights.element, expected})) {
    fail(ErrorKind::bad_model, "kernel_shape is {}, but the weights are {}", to_string(taps),
         to_string(weights));
  }
  return {read_window(node), node.integer("group", 1)};
}

PoolAttributes read_pool(NodeContext& node, bool count_padding) {
  return {node.integers("kernel_shape"), read_window(node), node.flag("ceil_mode"), count_padding};
}

ConverterTable window_converters() {
  return {
      {"AveragePool", average_pool},
      {"Conv", conv},
      {"ConvTranspose", conv_transpose},
      {"GlobalAveragePool", global_pool<Reduction::mean>},
      {"GlobalLpPool", global_lp_pool},
      {"GlobalMaxPool", global_pool<Reduction::max>},
      {"LpPool", lp_pool},
      {"MaxPool", max_pool},
  };
}

}  // namespace graphmill::onnx
