// Ops that read or change shapes, and those that make a tensor from a shape or a count.
#include <algorithm>

#include "import/tensorflow/converters/array_pieces.h"
#include "ops/common/type_rules.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/sequence/sequence.h"
#include "ops/shape/axis_lists.h"
#include "ops/shape/movement.h"

namespace graphmill::tensorflow {
namespace {

Value* as_size_type(NodeContext& node, Value* sizes) {
  return node.cast(sizes, node.type("out_type", ElementType::int32));
}

Outputs shapes(NodeContext& node) {
  Outputs outputs = node.inputs();
  for (Value*& value : outputs) value = as_size_type(node, node.add(ops::shape_of, {value}));
  return outputs;
}

Outputs rank(NodeContext& node) {
  return {as_size_type(node, rank_value(node, node.input(0)))};
}

Outputs size(NodeContext& node) {
  return {as_size_type(node, element_count_value(node, node.input(0)))};
}

Outputs reshape(NodeContext& node) {
  return {compose::reshape(node, node.input(0), {node.input(1)})};
}

Outputs squeeze(NodeContext& node) {
  // An axis may be listed twice.
  Shape axes = node.list("squeeze_dims").integers;
  if (const TensorType& type = node.input(0)->type(); type.shape) {
    for (int64_t& axis : axes) axis = normalise_axis(axis, type.rank());
  }
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return {node.add(ops::squeeze, {node.input(0), axes.empty() ? nullptr : node.integers(axes)})};
}

Outputs fill(NodeContext& node) {
  return {node.add(ops::expand, {only_element(node, node.input(1)), node.input(0)})};
}

Outputs zeros_like(NodeContext& node) {
  if (node.input(0)->type().element == ElementType::handle) return direct<ops::sequence_zeros_like>(node);
  return {spread_like(node, zero_like(node, node.input(0)), node.input(0))};
}

Outputs ones_like(NodeContext& node) {
  return {spread_like(node, node.scalar_like(node.input(0), 1), node.input(0))};
}

// Expand would also widen the target, which the Reshape turns into an error.
Outputs broadcast_to(NodeContext& node) {
  return {compose::reshape(node, node.add(ops::expand, node.inputs()), {node.input(1)})};
}

// The shape of a sum of two tensors with these shapes. Their last axis is empty, so nothing is computed.
Outputs broadcast_args(NodeContext& node) {
  Value* empty = node.constant(Tensor::uninitialised(ElementType::uint8, {0}));
  for (Value* shape : node.inputs()) {
    Value* sizes = node.add(ops::concat, {node.cast(shape, ElementType::int64), node.integers({0})});
    empty = node.add(ops::expand, {empty, sizes});
  }
  return {node.cast(sizes_between(node, empty, 0, -1), node.input(0)->type().element)};
}

Outputs broadcast_gradient_args(NodeContext& node) {
  Outputs axes = node.add_all(ops::broadcast_axes, node.inputs());
  for (Value*& value : axes) value = node.cast(value, node.input(0)->type().element);
  return axes;
}

Outputs concat_offset(NodeContext& node) {
  Value* first = node.input(1);
  const ElementType type = first->type().element;
  Value* rank = length_on(node, first, 0);
  Value* axis = node.add(ops::floor_mod, {node.cast(node.input(0), ElementType::int64), rank});
  Value* is_joined = node.cast(node.add(ops::equal, {indices_below(node, rank), axis}), type);
  Outputs offsets = {spread_like(node, zero_like(node, first), first)};
  for (int index = 1; index + 1 < node.input_count(); ++index) {
    offsets.push_back(
        node.add(ops::add, {offsets.back(), node.add(ops::mul, {node.input(index), is_joined})}));
  }
  return offsets;
}

Value* steps_from(NodeContext& node, Value* start, Value* step, Value* indices) {
  return node.add(ops::add, {start, node.add(ops::mul, {node.cast(indices, start->type().element), step})});
}

// The length of a range of floats is rounded in their own precision, as TensorFlow does it.
Value* count_off(NodeContext& node, Value* start, Value* limit, Value* step) {
  if (!is_float(start->type().element)) return node.add(ops::range, {start, limit, step});
  Value* steps = node.add(ops::div, {node.add(ops::sub, {limit, start}), step});
  Value* count = node.cast(node.add(ops::ceil, {steps}), ElementType::int64);
  return steps_from(node, start, step, indices_below(node, non_negative(node, count)));
}

Outputs range(NodeContext& node) {
  constexpr const char* problem = "the step leads away from the limit";
  Value* start = node.input(0);
  Value* limit = node.input(1);
  Value* step = node.input(2);
  Value* rises = node.add(ops::less, {zero_like(node, start), step});
  Value* leads_there = node.add(ops::where, {rises, node.add(ops::less_or_equal, {start, limit}),
                                             node.add(ops::less_or_equal, {limit, start})});
  // A check of the step would hide a length that the types can follow. One of the empty result needs those
  // types.
  const std::optional<Dims>& followed = leads_there->type().contents;
  if (followed && all_known(*followed))
    return {required(node, count_off(node, start, limit, step), leads_there, problem)};
  return {count_off(node, start, limit, required(node, step, leads_there, problem))};
}

Outputs lin_space(NodeContext& node) {
  Value* start = node.input(0);
  Value* stop = node.input(1);
  Value* count = node.cast(node.input(2), ElementType::int64);
  Value* one = integer_scalar(node, 1);
  Value* gaps = node.add(ops::max, {non_negative(node, node.add(ops::sub, {count, one})), one});
  Value* step =
      node.add(ops::div, {node.add(ops::sub, {stop, start}), node.cast(gaps, start->type().element)});
  Value* indices = indices_below(node, count);
  const auto put = [&](Value* value, Value* index, Value* others) {
    return node.add(ops::where, {node.add(ops::equal, {indices, index}), value, others});
  };
  return {put(start, integer_scalar(node, 0), put(stop, gaps, steps_from(node, start, step, indices)))};
}

}  // namespace

void add_shape_converters(ConverterTable& table) {
  table.insert({
      {"BroadcastArgs", {broadcast_args}},
      {"BroadcastGradientArgs", {broadcast_gradient_args, "r0 r1"}},
      {"BroadcastTo", {broadcast_to}},
      {"ConcatOffset", {concat_offset}},
      {"ExpandDims", {direct<ops::unsqueeze>}},
      {"Fill", {fill}},
      {"InvertPermutation", {direct<ops::invert_permutation>}},
      {"LinSpace", {lin_space}},
      {"OnesLike", {ones_like}},
      {"Range", {range}},
      {"Rank", {rank}},
      {"Reshape", {reshape}},
      {"Shape", {shapes}},
      {"ShapeN", {shapes}},
      {"Size", {size}},
      {"Squeeze", {squeeze}},
      {"ZerosLike", {zeros_like}},
  });
}

}  // namespace graphmill::tensorflow
