// The ops that move elements, by shapes or by indices.
#include "ops/shape/movement.h"

#include <absl/functional/function_ref.h>

#include <algorithm>

#include "import/onnx/converters.h"
#include "import/onnx/layout_pieces.h"
#include "ops/common/type_rules.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/indexing/indexing.h"
#include "ops/indexing/search.h"
#include "ops/shape/reordering.h"

namespace graphmill::onnx {
namespace {

template <const Op& op>
Value* along_axis(NodeContext& node) {
  return node.add(op, node.inputs(), AxisAttributes{node.integer("axis", 0)});
}

Value* convert_transpose(NodeContext& node) {
  return transpose(node, node.input(0), node.integers("perm"));
}

Value* concat(NodeContext& node) {
  const int64_t axis = node.opset() < 4 ? node.integer("axis", 1) : node.integer("axis");
  return node.add(ops::concat, node.inputs(), AxisAttributes{axis});
}

Value* split(NodeContext& node) {
  const int64_t parts = node.integer("num_outputs", node.output_count());
  if (parts != node.output_count()) {
    fail(ErrorKind::bad_model, "num_outputs is {}, but the node has {}", parts, node.output_count());
  }
  Value* sizes = list_operand(node, "split", 1);
  // In opset 1, sizes had the type of the data.
  if (sizes != nullptr && node.opset() == 1) sizes = cast(node, sizes, ElementType::int64);
  return node.add_with_outputs(ops::split, {node.input(0), sizes},
                               SplitAttributes{node.integer("axis", 0), parts});
}

// Whether an element of the list could pass the test. A size does not count.
bool may_hold(const Value* list, absl::FunctionRef<bool(int64_t)> test) {
  const std::optional<Dims>& contents = list->type().contents;
  return !contents || std::ranges::any_of(*contents, [&](const Dim& element) {
    return !element.is_known() || (element.is_constant() && test(element.value()));
  });
}

// ONNX Runtime takes the largest int32 or int64 as "to the end" in either direction.
Value* with_open_ends(NodeContext& node, Value* ends, Value* steps) {
  constexpr int64_t largest_int32 = std::numeric_limits<int32_t>::max();
  if (!may_hold(steps, [](int64_t step) { return step < 0; }) ||
      !may_hold(ends, [](int64_t end) { return end == largest_int32 || end == to_the_end; }))
    return ends;
  ends = cast(node, ends, ElementType::int64);
  const auto equals = [&](int64_t end) { return node.add(ops::equal, {ends, list(node, {end})}); };
  Value* is_open = node.add(ops::logical_or, {equals(largest_int32), equals(to_the_end)});
  Value* to_the_start = node.add(ops::logical_and, {is_open, with_scalar(node, ops::less, steps, 0)});
  return node.add(ops::where, {to_the_start, list(node, {-to_the_end}), ends});
}

Value* slice(NodeContext& node) {
  Value* ends = list_operand(node, "ends", 2);
  Value* steps = node.optional_input(4);
  if (ends != nullptr && steps != nullptr) ends = with_open_ends(node, ends, steps);
  return node.add(ops::slice, {node.input(0), list_operand(node, "starts", 1), ends,
                               list_operand(node, "axes", 3), steps});
}

Value* pad(NodeContext& node) {
  Value* x = node.input(0);
  Value* pads = list_operand(node, node.opset() == 1 ? "paddings" : "pads", 1);
  Value* value = node.has("value") ? scalar(node, node.real("value"), x) : node.optional_input(2);
  const auto mode = node.choice<PadMode>("mode", {{"constant", PadMode::constant},
                                                  {"reflect", PadMode::reflect},
                                                  {"edge", PadMode::edge},
                                                  {"wrap", PadMode::wrap}});
  return node.add(ops::pad, {x, pads, value, node.optional_input(3)}, PadAttributes{mode});
}

Value* tile(NodeContext& node) {
  if (node.opset() >= 6) return direct<ops::tile>(node);
  // The inputs were a count and the one axis to repeat.
  Value* x = node.input(0);
  Value* count = reshape(node, cast(node, node.input(1), ElementType::int64), {list(node, {1})});
  Value* axis = reshape(node, cast(node, node.input(2), ElementType::int64), {list(node, {1, 1})});
  Value* repeats = node.add(ops::scatter_nd, {list(node, Shape(rank_of(x), 1)), axis, count});
  return node.add(ops::tile, {x, repeats});
}

Value* trilu(NodeContext& node) {
  return node.add(ops::triangle, node.inputs(), TriangleAttributes{node.flag("upper", true)});
}

// The sizes that DepthToSpace and SpaceToDepth work with, each a vector of one element.
struct BlockedImage {
  Value* block;
  Value* block_area;
  Value* batch;
  Value* channels;
  Value* height;
  Value* width;
};

BlockedImage blocked_image(NodeContext& node) {
  Value* x = node.input(0);
  require_rank(x->type(), 4, "the input");
  const int64_t block = node.integer("blocksize");
  if (block < 1 || block > std::numeric_limits<int32_t>::max()) {
    fail(ErrorKind::bad_model, "the blocksize {} is out of range", block);
  }
  return {list(node, {block}), list(node, {block * block}), size_on(node, x, 0),
          size_on(node, x, 1), size_on(node, x, 2),         size_on(node, x, 3)};
}

Value* depth_to_space(NodeContext& node) {
  const auto [block, area, batch, channels, height, width] = blocked_image(node);
  Value* depth = node.add(ops::div, {channels, area});
  Value* x = node.input(0);
  if (node.choice<bool>("mode", {{"DCR", true}, {"CRD", false}})) {
    x = transpose(node, reshape(node, x, {batch, block, block, depth, height, width}), {0, 3, 4, 1, 5, 2});
  } else {
    x = transpose(node, reshape(node, x, {batch, depth, block, block, height, width}), {0, 1, 4, 2, 5, 3});
  }
  return reshape(node, x,
                 {batch, depth, node.add(ops::mul, {height, block}), node.add(ops::mul, {width, block})});
}

Value* space_to_depth(NodeContext& node) {
  const auto [block, area, batch, channels, height, width] = blocked_image(node);
  Value* rows = node.add(ops::div, {height, block});
  Value* columns = node.add(ops::div, {width, block});
  Value* blocks = reshape(node, node.input(0), {batch, channels, rows, block, columns, block});
  Value* depth = node.add(ops::mul, {channels, area});
  return reshape(node, transpose(node, blocks, {0, 3, 5, 1, 2, 4}), {batch, depth, rows, columns});
}

Value* gather_nd(NodeContext& node) {
  return node.add(ops::gather_nd, node.inputs(), GatherNdAttributes{node.integer("batch_dims", 0)});
}

// The empty string is the zero of strings.
Value* non_zero(NodeContext& node) {
  Value* x = node.input(0);
  if (element_of(x) == ElementType::string)
    x = node.add(ops::logical_not,
                 {node.add(ops::equal, {x, node.constant(Tensor::from_strings({}, {""}))})});
  return node.add(ops::non_zero, {x});
}

Value* compress(NodeContext& node) {
  require_rank(node.input(1)->type(), 1, "the condition");
  Value* x = node.has("axis") ? node.input(0) : reshape(node, node.input(0), {list(node, {-1})});
  Value* indices = node.add(ops::squeeze, {node.add(ops::non_zero, {node.input(1)}), list(node, {0})});
  return node.add(ops::gather, {x, indices}, AxisAttributes{node.integer("axis", 0)});
}

Value* one_hot(NodeContext& node) {
  Value* indices = node.input(0);
  Value* depth = node.input(1);
  if (node.opset() < 11) {
    // A negative index did not yet count from the end, but was out of range.
    indices = cast(node, indices, ElementType::int64);
    Value* beyond = reshape(node, cast(node, depth, ElementType::int64), {list(node, {})});
    Value* is_negative = node.add(ops::less, {indices, scalar(node, 0, indices)});
    indices = node.add(ops::where, {is_negative, beyond, indices});
  }
  return node.add(ops::one_hot, {indices, depth, node.input(2)}, AxisAttributes{node.integer("axis", -1)});
}

Value* reverse_sequence(NodeContext& node) {
  return node.add(ops::reverse_sequence, node.inputs(),
                  ReverseSequenceAttributes{node.integer("batch_axis", 1), node.integer("time_axis", 0)});
}

Value* unique(NodeContext& node) {
  Value* x = node.has("axis") ? node.input(0) : reshape(node, node.input(0), {list(node, {-1})});
  const int64_t axis = node.integer("axis", 0);
  Value* firsts = node.add(
      ops::unique, {x},
      UniqueAttributes{.axis = axis, .is_sorted = node.flag("sorted", true), .nan_equals_nan = true});
  for (int index = 0; index < 3; ++index) node.set_output(1 + index, &firsts->producer().output(index));
  return node.add(ops::gather, {x, firsts}, AxisAttributes{axis});
}

}  // namespace

ConverterTable movement_converters() {
  return {
      {"Compress", compress},
      {"Concat", concat},
      {"DepthToSpace", depth_to_space},
      {"Expand", direct<ops::expand>},
      {"Gather", along_axis<ops::gather>},
      {"GatherElements", along_axis<ops::gather_elements>},
      {"GatherND", gather_nd},
      {"NonZero", non_zero},
      {"OneHot", one_hot},
      {"Pad", pad},
      {"ReverseSequence", reverse_sequence},
      {"Slice", slice},
      {"SpaceToDepth", space_to_depth},
      {"Split", split},
      {"Tile", tile},
      {"Transpose", convert_transpose},
      {"Trilu", trilu},
      {"Unique", unique},
  };
}

}  // namespace graphmill::onnx
