// Ops that join, cut, pad and reorder tensors.
#include "ops/shape/movement.h"

#include "import/tensorflow/converters/array_pieces.h"
#include "ops/common/type_rules.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/special_functions.h"
#include "ops/indexing/indexing.h"
#include "ops/reduction/reduction.h"
#include "ops/shape/reordering.h"
#include "ops/shape/strided_slice.h"

namespace graphmill::tensorflow {
namespace {

using compose::reshape;
using compose::size_on;

Outputs transpose(NodeContext& node) {
  const std::optional<Tensor> known = node.known_input(1);
  if (!known || known->size() == 0) return direct<ops::permute>(node);
  return {compose::transpose(node, node.input(0), node.required_integers(1, "the permutation"))};
}

template <bool axis_is_first>
Outputs concat(NodeContext& node) {
  const int count = node.input_count() - 1;
  const int64_t axis = required_integer(node, axis_is_first ? 0 : count, "the axis");
  return {node.add(ops::concat, node.inputs(axis_is_first ? 1 : 0, count), AxisAttributes{axis})};
}

Outputs parallel_concat(NodeContext& node) {
  return {node.add(ops::concat, node.inputs())};
}

Outputs pack(NodeContext& node) {
  const int64_t axis = node.integer("axis", 0);
  Value* axes = node.integers({axis});
  std::vector<Value*> parts = node.inputs();
  for (Value*& part : parts) part = node.add(ops::unsqueeze, {part, axes});
  return {parts.size() == 1 ? parts.front() : node.add(ops::concat, parts, AxisAttributes{axis})};
}

Outputs unpack(NodeContext& node) {
  const SplitAttributes attributes = {node.integer("axis", 0), node.integer("num")};
  if (attributes.parts == 0) return {};
  Outputs parts = node.add_all(ops::split, {node.input(0)}, attributes);
  Value* axes = node.integers({attributes.axis});
  for (Value*& part : parts) part = node.add(ops::squeeze, {part, axes});
  return parts;
}

// Without sizes, ours would let the last part be smaller.
Outputs split_evenly(NodeContext& node) {
  const SplitAttributes attributes = {required_integer(node, 0, "the axis"), node.integer("num_split")};
  Value* x = node.input(1);
  const Dim whole =
      x->type().shape ? x->type().dim(normalise_axis(attributes.axis, x->type().rank())) : Dim::unknown();
  if (floor_divide(whole, attributes.parts) * attributes.parts == whole)
    return node.add_all(ops::split, {x}, attributes);
  Value* parts = node.integers({attributes.parts});
  Value* size = node.add(ops::floor_div, {size_on(node, x, attributes.axis), parts});
  return node.add_all(ops::split, {x, node.add(ops::expand, {size, parts})}, attributes);
}

// A size of -1 takes what the others leave.
Outputs split_by_sizes(NodeContext& node) {
  const SplitAttributes attributes = {required_integer(node, 2, "the axis"), node.integer("num_split")};
  Value* x = node.input(0);
  Value* sizes = node.cast(node.input(1), ElementType::int64);
  Value* is_free = node.add(ops::equal, {sizes, integer_scalar(node, -1)});
  Value* taken = node.add(ops::reduce, {node.add(ops::max, {sizes, integer_scalar(node, 0)})});
  Value* rest = node.add(ops::sub, {size_on(node, x, attributes.axis), taken});
  return node.add_all(ops::split, {x, node.add(ops::where, {is_free, rest, sizes})}, attributes);
}

StridedSliceAttributes masks_of(const NodeContext& node) {
  return {node.integer("begin_mask", 0), node.integer("end_mask", 0), node.integer("ellipsis_mask", 0),
          node.integer("new_axis_mask", 0), node.integer("shrink_axis_mask", 0)};
}

template <const Op& op>
Outputs strided(NodeContext& node) {
  return {node.add(op, node.inputs(), masks_of(node))};
}

Outputs strided_slice_gradient(NodeContext& node) {
  std::vector<Value*> inputs = node.inputs(0, 5);
  inputs[0] = node.add(ops::expand, {zero_like(node, inputs[4]), inputs[0]});
  return {node.add(ops::strided_update, inputs, masks_of(node))};
}

// From a row for each axis to all the begins and then all the ends.
Value* margins_of(NodeContext& node, Value* rows) {
  return flattened(node, compose::transpose(node, non_negative(node, rows), {1, 0}));
}

Outputs pad(NodeContext& node) {
  return {node.add(ops::pad, {node.input(0), margins_of(node, node.input(1)),
                              node.input_count() > 2 ? node.input(2) : nullptr})};
}

// Repeats the edge, which our Pad has no mode for.
Value* pad_symmetrically(NodeContext& node, Value* x, int64_t axis, Value* before, Value* after) {
  Value* length = length_on(node, x, axis);
  Value* one = integer_scalar(node, 1);
  const auto descending = [&](Value* above, Value* count) {
    return node.add(ops::sub, {node.add(ops::sub, {above, one}), indices_below(node, count)});
  };
  Value* indices = node.add(
      ops::concat, {descending(before, before), indices_below(node, length), descending(length, after)});
  return node.add(ops::gather, {x, non_negative(node, indices)}, AxisAttributes{axis});
}

// Ours would go on reflecting. The check is on the unused value, so that it stands in the way of no pass.
Value* pad_by_reflecting(NodeContext& node, Value* x, Value* margins) {
  Value* sizes = node.add(ops::max, {node.add(ops::shape_of, {x}), integer_scalar(node, 1)});
  Value* fits = node.add(ops::less, {margins, node.add(ops::concat, {sizes, sizes})});
  Value* unused =
      required(node, zero_like(node, x), fits, "a reflected margin must be shorter than its axis");
  return node.add(ops::pad, {x, margins, unused}, PadAttributes{PadMode::reflect});
}

Outputs mirror_pad(NodeContext& node) {
  const std::string mode = node.text("mode");
  Value* x = node.input(0);
  Value* margins = node.cast(margins_of(node, node.input(1)), ElementType::int64);
  if (mode == "REFLECT") return {pad_by_reflecting(node, x, margins)};
  if (mode != "SYMMETRIC")
    fail(ErrorKind::bad_model, "the mode must be REFLECT or SYMMETRIC, not '{}'", mode);
  const std::optional<Dims>& contents = margins->type().contents;
  const int64_t rank = contents ? std::ssize(*contents) / 2 : compose::rank_of(x);
  require_rank(x->type(), rank, "the input");
  for (int64_t axis = 0; axis < rank; ++axis) {
    Value* before = node.add(ops::gather, {margins, integer_scalar(node, axis)});
    Value* after = node.add(ops::gather, {margins, integer_scalar(node, rank + axis)});
    const bool stays = contents && (*contents)[axis] == 0 && (*contents)[rank + axis] == 0;
    if (!stays) x = pad_symmetrically(node, x, axis, before, after);
  }
  return {x};
}

Value* reverse_axes(NodeContext& node, Value* x, Value* axes) {
  Value* minus_ones = spread_like(node, integer_scalar(node, -1), axes);
  Value* lowest = spread_like(node, integer_scalar(node, std::numeric_limits<int64_t>::min()), axes);
  return node.add(ops::slice, {x, minus_ones, lowest, axes, minus_ones});
}

Outputs reverse_listed(NodeContext& node) {
  return {reverse_axes(node, node.input(0), node.input(1))};
}

Outputs reverse_marked(NodeContext& node) {
  return {reverse_axes(node, node.input(0), flattened(node, node.add(ops::non_zero, {node.input(1)})))};
}

Outputs reverse_sequence(NodeContext& node) {
  return {node.add(ops::reverse_sequence, node.inputs(),
                   ReverseSequenceAttributes{node.integer("batch_dim", 0), node.integer("seq_dim")})};
}

Outputs roll(NodeContext& node) {
  const Shape axes = node.required_integers(2, "the axes");
  Value* shifts =
      reshape(node, node.cast(node.input(1), ElementType::int64), {node.integers({std::ssize(axes)})});
  Value* x = node.input(0);
  for (int64_t index = 0; index < std::ssize(axes); ++index) {
    Value* length = length_on(node, x, axes[index]);
    Value* shift = node.add(ops::gather, {shifts, integer_scalar(node, index)});
    Value* sources =
        node.add(ops::floor_mod, {node.add(ops::sub, {indices_below(node, length), shift}), length});
    x = node.add(ops::gather, {x, sources}, AxisAttributes{axes[index]});
  }
  return {x};
}

int64_t checked_block(int64_t size) {
  if (size < 1 || size > largest_symbol_value) fail(ErrorKind::bad_model, "{} is no valid block size", size);
  return size;
}

// The first versions have a square block as an attribute, and the margins one input earlier.
Shape block_of(const NodeContext& node) {
  Shape block = node.input_count() == 2 ? Shape(2, node.integer("block_size"))
                                        : node.required_integers(1, "the block shape");
  std::ranges::for_each(block, checked_block);
  return block;
}

Value* pad_blocked_axes(NodeContext& node, Value* x, const Shape& block, bool crops) {
  Value* margins = margins_of(node, node.input(node.input_count() - 1));
  if (crops) margins = node.add(ops::sub, {zero_like(node, margins), margins});
  return node.add(ops::pad,
                  {x, margins, nullptr, node.integers(compose::counting(1, std::ssize(block) + 1))});
}

// The axes after the blocked ones move as one, so that their number need not be known.
Value* trailing_size(NodeContext& node, Value* trailing_sizes) {
  return node.add(ops::reduce, {trailing_sizes}, ReduceAttributes{Reduction::product});
}

// [batch, height, block, width, block, rest] becomes [block, block, batch, height, width, rest].
Shape blocks_first(int64_t blocked_axes) {
  Shape permutation;
  for (int64_t axis = 0; axis < blocked_axes; ++axis) permutation.push_back((2 * axis) + 2);
  permutation.push_back(0);
  for (int64_t axis = 0; axis <= blocked_axes; ++axis) permutation.push_back((2 * axis) + 1);
  return permutation;
}

Outputs space_to_batch(NodeContext& node) {
  const Shape block = block_of(node);
  Value* x = pad_blocked_axes(node, node.input(0), block, false);
  Value* batch = size_on(node, x, 0);
  std::vector<Value*> opened = {batch};
  std::vector<Value*> closed = {node.add(ops::mul, {batch, node.integers({element_count(block)})})};
  for (int64_t axis = 0; axis < std::ssize(block); ++axis) {
    Value* size = node.integers({block[axis]});
    closed.push_back(node.add(ops::floor_div, {size_on(node, x, axis + 1), size}));
    opened.insert(opened.end(), {closed.back(), size});
  }
  closed.push_back(sizes_between(node, x, std::ssize(block) + 1));
  opened.push_back(trailing_size(node, closed.back()));
  return {reshape(node, compose::transpose(node, reshape(node, x, opened), blocks_first(std::ssize(block))),
                  closed)};
}

Outputs batch_to_space(NodeContext& node) {
  const Shape block = block_of(node);
  const int64_t count = std::ssize(block);
  Value* x = node.input(0);
  Value* sizes = node.integers(block);
  Value* batch = node.add(ops::floor_div, {size_on(node, x, 0), node.integers({element_count(block)})});
  Value* space = sizes_between(node, x, 1, count + 1);
  Value* trailing = sizes_between(node, x, count + 1);
  Value* opened = reshape(node, x, {sizes, batch, space, trailing_size(node, trailing)});
  const Shape forwards = blocks_first(count);
  Shape backwards(forwards.size());
  for (int64_t axis = 0; axis < std::ssize(forwards); ++axis) backwards[forwards[axis]] = axis;
  Value* closed = reshape(node, compose::transpose(node, opened, backwards),
                          {batch, node.add(ops::mul, {space, sizes}), trailing});
  return {pad_blocked_axes(node, closed, block, true)};
}

// Channels-first data takes a detour through channels-last.
template <bool to_depth>
Outputs move_blocks(NodeContext& node) {
  const std::string format = node.text("data_format", "NHWC");
  if (format != "NHWC" && format != "NCHW")
    fail(ErrorKind::unsupported, "the data format {} is not supported", format);
  Value* x = format == "NCHW" ? compose::transpose(node, node.input(0), {0, 2, 3, 1}) : node.input(0);
  require_rank(x->type(), 4, "the input");
  Value* block = node.integers({checked_block(node.integer("block_size"))});
  const Op& resize_space = to_depth ? ops::floor_div : ops::mul;
  const Op& resize_depth = to_depth ? ops::mul : ops::floor_div;
  const std::array before = {size_on(node, x, 0), size_on(node, x, 1), size_on(node, x, 2),
                             size_on(node, x, 3)};
  const std::vector after = {before[0], node.add(resize_space, {before[1], block}),
                             node.add(resize_space, {before[2], block}),
                             node.add(resize_depth, {before[3], node.add(ops::mul, {block, block})})};
  x = to_depth ? reshape(node, x, {before[0], after[1], block, after[2], block, before[3]})
               : reshape(node, x, {before[0], before[1], before[2], block, block, after[3]});
  x = reshape(node, compose::transpose(node, x, {0, 1, 3, 2, 4, 5}), after);
  return {format == "NCHW" ? compose::transpose(node, x, {0, 3, 1, 2}) : x};
}

}  // namespace

void add_movement_converters(ConverterTable& table) {
  table.insert({
      {"BatchToSpace", {batch_to_space}},
      {"BatchToSpaceND", {batch_to_space}},
      {"Concat", {concat<true>}},
      {"ConcatV2", {concat<false>}},
      {"DepthToSpace", {move_blocks<false>}},
      {"MirrorPad", {mirror_pad}},
      {"Pack", {pack}},
      {"Pad", {pad}},
      {"PadV2", {pad}},
      {"ParallelConcat", {parallel_concat}},
      {"Reverse", {reverse_marked}},
      {"ReverseSequence", {reverse_sequence}},
      {"ReverseV2", {reverse_listed}},
      {"Roll", {roll}},
      {"Slice", {direct<ops::slice_block>}},
      {"SpaceToBatch", {space_to_batch}},
      {"SpaceToBatchND", {space_to_batch}},
      {"SpaceToDepth", {move_blocks<true>}},
      {"Split", {split_evenly}},
      {"SplitV", {split_by_sizes}},
      {"StridedSlice", {strided<ops::strided_slice>}},
      {"StridedSliceGrad", {strided_slice_gradient}},
      {"TensorStridedSliceUpdate", {strided<ops::strided_update>}},
      {"Tile", {direct<ops::tile>}},
      {"Transpose", {transpose}},
      {"Unpack", {unpack}},
  });
}

}  // namespace graphmill::tensorflow
