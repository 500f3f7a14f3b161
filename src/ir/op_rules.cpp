#include "ir/op_rules.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace graphmill {

AxisLink rules::broadcast_axes(const InputAxis& from) {
  if (!from.output_type().shape) return {};
  return AxisLink::kept(from.axis + from.output_type().rank() - from.rank());
}

// An axis survives where one of the same size has as many elements before it.
AxisLink rules::reshaped_axes(const InputAxis& from) {
  if (from.input != 0 || !from.type().is_static() || !from.output_type().is_static()) return {};
  const Dims& shape = *from.type().shape;
  const Dim before = product(Dims(shape.begin(), shape.begin() + from.axis));
  Dim passed = 1;
  for (int to = 0; to < from.output_type().rank(); ++to) {
    const Dim& size = from.output_type().dim(to);
    if (passed == before && size == shape[from.axis]) return AxisLink::kept(to);
    passed = passed * size;
  }
  return {};
}

AxisLink rules::opaque(const InputAxis& /*from*/) {
  return {};
}

AxisLink rules::same_axes(const InputAxis& from) {
  return from.input == 0 ? AxisLink::kept(from.axis) : AxisLink();
}

AxisLink rules::batch_axis(const InputAxis& from) {
  return from.axis == 0 ? same_axes(from) : AxisLink();
}

AxisLink rules::all_axes_but(const InputAxis& from, int64_t axis, AxisLink::Kind kind) {
  return from.input == 0 && from.is(axis) ? AxisLink{.kind = kind, .to = from.axis} : same_axes(from);
}

AxisLink rules::leading_axes(const InputAxis& from, int count) {
  if (from.input == 0 && from.axis >= from.rank() - count) return {.kind = AxisLink::Kind::mixed};
  return same_axes(from);
}

AxisLink rules::dense_axes(const InputAxis& from) {
  return all_axes_but(from, -1, AxisLink::Kind::mixed);
}

AxisLink rules::cut_at(const InputAxis& from, std::optional<int64_t> start, std::optional<int> to) {
  const Dim& size = from.type().dim(from.axis);
  if (!start || !size.is_constant() || *start < -size.value() || *start >= size.value())
    return {.kind = AxisLink::Kind::moved, .to = to};
  return {.kind = AxisLink::Kind::cut, .to = to, .start = *start < 0 ? *start + size.value() : *start};
}

bool rules::relayout_all_inputs(const Node& node, Relayout& layout) {
  layout.tensors = node.input_count();
  return std::ranges::all_of(node.inputs(),
                             [](const Value* input) { return input != nullptr && input->type().shape; });
}

std::optional<Shape> rules::listed_axes(const Node& node, int index, int64_t count) {
  if (node.has_input(index)) return node.input(index).type().constant_contents();
  if (count > max_followed_elements) return std::nullopt;
  Shape first(count);
  std::iota(first.begin(), first.end(), 0);
  return first;
}

bool rules::relayout_listed_axes(const Node& node, Relayout& layout, int index, int64_t count) {
  const std::optional<Shape> axes = listed_axes(node, index, count);
  if (!axes) return false;
  layout.axes_input = index;
  layout.axes = layout.places_of(*axes);
  return true;
}

Value* rules::first_input(const Node& node) {
  return &node.input(0);
}

bool rules::is_filled_with(const Value& value, double wanted) {
  const Tensor* tensor = value.constant();
  if (tensor == nullptr) return false;
  const int64_t size = tensor->size();
  for (int64_t index = 0; index < size; ++index) {
    const double element = tensor->double_at(index);
    if (element != wanted) return false;
    if (is_float(tensor->type) && std::signbit(element) != std::signbit(wanted)) return false;
  }
  return true;
}

double rules::elements(const TensorView& tensor) {
  return static_cast<double>(tensor.size());
}

double rules::row_elements(const TensorView& tensor) {
  return static_cast<double>(element_count(std::span(tensor.shape).subspan(1)));
}

double rules::no_flops(const KernelContext& /*step*/) {
  return 0;
}

double rules::dense_flops(const KernelContext& step) {
  return 2 * elements(step.output()) * static_cast<double>(step.input(0).shape.back());
}

double rules::flop_per_float_output(const KernelContext& step) {
  return is_float(step.output().type) ? elements(step.output()) : 0;
}

}  // namespace graphmill
