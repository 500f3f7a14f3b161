// Rules for op records that serve whole families.
#pragma once

#include "ir/axis_map.h"
#include "ir/kernel_context.h"

namespace graphmill::rules {

// For an op that no pass needs to see into, such as one on text or on sparse tensors.
AxisLink opaque(const InputAxis& from);
// Input 0 keeps its first axis.
AxisLink batch_axis(const InputAxis& from);
// Input 0 keeps all its axes but that one.
AxisLink all_axes_but(const InputAxis& from, int64_t axis, AxisLink::Kind kind);
// Input 0 keeps its axes, but for the last `count`, which it mixes.
AxisLink leading_axes(const InputAxis& from, int count);
template <int Count>
AxisLink all_but_last(const InputAxis& from) {
  return leading_axes(from, Count);
}
// Each of these inputs keeps its first axis.
template <InputSet Inputs>
AxisLink batch_axis_of(const InputAxis& from) {
  return from.axis == 0 && (Inputs & input_bit(from.input)) != 0 ? AxisLink::kept(0) : AxisLink();
}
// For images, whose channels lie on that axis, and the boxes and image indices that each give one result.
template <int ChannelAxis>
AxisLink region_axes(const InputAxis& from) {
  if (from.input == 0 && from.axis == ChannelAxis) return AxisLink::kept(ChannelAxis);
  return batch_axis_of < input_bit(1) | input_bit(2) > (from);
}

// For x[..., depth] times weights.
AxisLink dense_axes(const InputAxis& from);
// A cut from a position, which counts from the end if negative. A move unless it provably lies in the axis.
AxisLink cut_at(const InputAxis& from, std::optional<int64_t> start, std::optional<int> to);

template <typename Fields, AxisLink::Kind kind>
AxisLink along_axis(const InputAxis& from) {
  return all_axes_but(from, from.node.attributes<Fields>().axis, kind);
}

template <typename Fields>
bool relayout_axis(const Node& node, Relayout& layout) {
  Fields attributes = node.attributes<Fields>();
  attributes.axis = layout.place_of(attributes.axis);
  layout.attributes = attributes;
  return true;
}

// For an op whose input `index` lists the axes that its other lists refer to, by default the first `count`.
std::optional<Shape> listed_axes(const Node& node, int index, int64_t count);
bool relayout_listed_axes(const Node& node, Relayout& layout, int index, int64_t count);

// As a double, since counts of work can pass the range of an integer.
double elements(const TensorView& tensor);
// The elements of one slice along the first axis.
double row_elements(const TensorView& tensor);

template <int Count>
double flops_per_input(const KernelContext& step) {
  return Count * elements(step.input(0));
}

// For an op that does no arithmetic on floats.
double no_flops(const KernelContext& step);

// A bias and an activation are left out, as is usual.
double dense_flops(const KernelContext& step);

// For Op::unchanged_input.
Value* first_input(const Node& node);
// Whether the value is a constant with only that element. For floats, the sign of a zero counts.
bool is_filled_with(const Value& value, double wanted);

// For state that goes by the attribute `name`.
template <typename Fields>
std::vector<std::string> own_name(const Attributes& attributes) {
  return {attributes.as<Fields>().name};
}

}  // namespace graphmill::rules
