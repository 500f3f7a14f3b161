// Convolution and pooling.
#include "import/onnx/window.h"
#include "import/onnx/converters.h"
#include "import/onnx/layout_pieces.h"
#include "ops/common/type_rules.h"
#include "ops/elementwise/binary.h"
#include "ops/image/warping.h"
#include "ops/indexing/indexing.h"
#include "ops/linalg/matmul.h"
#include "ops/nn/convolution.h"
#include "ops/nn/patches.h"
#include "ops/nn/pooling.h"
#include "ops/nn/sliding.h"
#include "ops/shape/shape.h"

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

// One matrix product for each group, of the weights and the sampled patches.
Value* deform_conv(NodeContext& node) {
  const auto [window, groups] = read_conv(node, node.input(1));
  Value* weights = node.input(1);
  Shape taps = node.integers("kernel_shape");
  for (int axis = 2; !node.has("kernel_shape") && axis < rank_of(weights); ++axis) {
    const Dim& size = weights->type().dim(axis);
    if (!size.is_constant())
      fail(ErrorKind::unsupported, "the window's sizes must be known before the model runs");
    taps.push_back(size.value());
  }
  const int64_t offset_groups = node.integer("offset_group", 1);
  if (groups < 1 || offset_groups < 1) fail(ErrorKind::bad_model, "the numbers of groups must be positive");
  Value* offsets = node.input(2);
  Value* patches = node.add(ops::deformed_patches, {node.input(0), offsets, node.optional_input(4)},
                            PoolAttributes{taps, window});
  if (offsets->type().shape)
    require_equal(offsets->type().dim(1), Dim(offset_groups) * element_count(taps) * std::ssize(taps),
                  "the offsets' channels");
  const Shape spatial = counting(2, rank_of(patches));
  Value* count = list(node, {groups});
  Value* depth = node.add(ops::div, {size_on(node, patches, 1), count});
  Value* channels = size_on(node, weights, 0);
  Value* batch = size_on(node, patches, 0);
  Value* product = node.add(
      ops::mat_mul, {reshape(node, weights, {count, node.add(ops::div, {channels, count}), depth}),
                     reshape(node, patches, {batch, count, depth, size_over(node, patches, spatial)})});
  Value* result = reshape(
      node, product,
      {batch, channels, node.add(ops::gather, {node.add(ops::shape_of, {patches}), list(node, spatial)})});
  Value* bias = node.optional_input(3);
  return bias != nullptr ? node.add(ops::add, {result, align_at(node, bias, 1, patches)}) : result;
}

// The same places, counted with the spatial axes reversed.
Value* column_major(NodeContext& node, Value* indices, Value* x, int rank) {
  Shape reversed = counting(0, rank);
  std::reverse(reversed.begin() + 2, reversed.end());
  Value* shape = node.add(ops::gather, {node.add(ops::shape_of, {x}), list(node, reversed)});
  Value* positions = transpose(node, positions_in(node, shape), reversed);
  return node.add(ops::gather, {reshape_to(node, positions, {-1}), indices});
}

Value* max_pool(NodeContext& node) {
  Value* x = node.input(0);
  const PoolAttributes pool = read_pool(node, false);
  const bool is_column_major = node.flag("storage_order");
  if (node.needs_output(1)) {
    Value* indices = node.add(ops::max_pool_indices, {x}, pool);
    node.set_output(1, is_column_major ? column_major(node, indices, x, rank_of(indices)) : indices);
  }
  return node.add(ops::max_pool, {x}, pool);
}

Value* average_pool(NodeContext& node) {
  return node.add(ops::average_pool, node.inputs(), read_pool(node, node.flag("count_include_pad")));
}

// Lengthens the padding at the ends until it holds the partial windows.
void pad_for_ceil_mode(PoolAttributes& pool) {
  const int axes = static_cast<int>(pool.taps.size());
  check_window(pool.window, axes);
  pool.window.pads.resize(2 * pool.taps.size());
  for (int axis = 0; axis < axes; ++axis) {
    const int64_t span = window_span(pool.window, axis, pool.taps[axis]).value();
    int64_t& end = pool.window.pads[axes + axis];
    end = std::min(end + listed_window(pool.window, axis).stride, span) - 1;
  }
  pool.ceil_mode = false;
}

// A window's sum is its average times its size, provided that all windows have one size.
Value* lp_pool(NodeContext& node) {
  PoolAttributes pool = read_pool(node, true);
  if (pool.ceil_mode) pad_for_ceil_mode(pool);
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
      {"Col2Im",
       [](NodeContext& node) { return node.add(ops::sum_patches, node.inputs(), read_window(node)); }},
      {"Conv", conv},
      {"ConvTranspose", conv_transpose},
      {"DeformConv", deform_conv},
      {"GlobalAveragePool", global_pool<Reduction::mean>},
      {"GlobalLpPool", global_lp_pool},
      {"GlobalMaxPool", global_pool<Reduction::max>},
      {"LpPool", lp_pool},
      {"MaxPool", max_pool},
  };
}

}  // namespace graphmill::onnx
