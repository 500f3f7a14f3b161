// Slice. The type rule works out the sizes, symbolically, which leaves only the first element to the kernel.
#include <algorithm>

#include "ir/kernel_context.h"
#include "ir/op_rules.h"
#include "ops/common/contents.h"
#include "ops/common/size_rules.h"
#include "ops/shape/movement.h"
#include "ops/shape/movement_regions.h"

namespace graphmill {
namespace {

// An index or step of this size passes the end of any axis, and is small enough to compute with.
constexpr int64_t beyond_any_axis = 2 * longest_axis;

struct AxisSlice {
  Dim start;
  Dim count;
  int64_t step = 1;
};

// Counts a negative index from the end. The result may still lie outside the axis.
Dim position_of(const Dim& index, const Dim& size) {
  if (!index.is_known()) return index;
  if (index.lowest() >= beyond_any_axis) return size;
  if (index.highest() <= -beyond_any_axis) return -1;
  const Dim is_negative = is_less(index, 0);
  return is_negative == 0 ? index : index + (is_negative * size);
}

// Clamps that matter only where the count is zero are left out, so that x[1:] and x[:-1] get equal sizes.
AxisSlice slice_axis(const Dim& size, const Dim& start, const Dim& end, const Dim& step) {
  if (!step.is_constant()) return {Dim::unknown(), Dim::unknown()};
  const int64_t stride = std::clamp(step.value(), -beyond_any_axis, beyond_any_axis);
  const Dim from = max(position_of(start, size), 0);
  const Dim to = position_of(end, size);
  // Spelt as a minimum, the size of x[-1:] is seen to broadcast with that of x.
  if (stride > 0 && to == size && start.is_constant() && start.value() < 0 &&
      start.value() > -beyond_any_axis)
    return {from, ceil_divide(min(size, 0 - start), stride), stride};
  if (stride > 0) return {from, ceil_divide(max(min(to, size) - from, 0), stride), stride};
  const Dim first = min(from, size - 1);
  return {first, ceil_divide(max(first - max(to, -1), 0), -stride), stride};
}

// Narrows an axis that the region still covers whole.
void narrow(StridedRegion& region, int axis, int64_t first, int64_t count, int64_t step) {
  region.shape[axis] = count;
  if (count > 0) region.offset += first * region.strides[axis];
  // A step that is never taken may be large enough to overflow.
  if (count > 1) region.strides[axis] *= step;
}

TensorType slice_type(const TensorType& input, const Shape& axes, const Dims& starts, const Dims& ends,
                      const Dims& steps) {
  TensorType result = {input.element, input.shape};
  std::vector<AxisSlice> slices;
  for (size_t index = 0; index < axes.size(); ++index) {
    slices.push_back(slice_axis(input.dim(axes[index]), starts[index], ends[index], steps[index]));
    (*result.shape)[axes[index]] = slices.back().count;
  }
  if (!std::ranges::all_of(slices, &Dim::is_constant, &AxisSlice::start)) return result;
  return follow_region(std::move(result), input, [&](const Shape& from, const Shape&) {
    StridedRegion region = {from, strides_of(from)};
    for (size_t index = 0; index < axes.size(); ++index) {
      const AxisSlice& slice = slices[index];
      narrow(region, axes[index], slice.start.value(), slice.count.value(), slice.step);
    }
    return region;
  });
}

void infer_slice(TypeContext& context) {
  const TensorType& input = context.input(0);
  const std::optional<Dims> starts = index_list(context, 1, "the starts");
  const std::optional<Dims> ends = index_list(context, 2, "the ends");
  const size_t length = starts ? starts->size() : 0;
  const std::optional<Dims> listed =
      context.has_input(3) ? index_list(context, 3, "the axes") : first_axes(length);
  const std::optional<Dims> steps =
      context.has_input(4) ? index_list(context, 4, "the steps") : Dims(length, 1);
  if (steps && std::ranges::count(*steps, Dim(0)) > 0) fail(ErrorKind::bad_model, "a step must not be zero");
  if (starts) {
    require_length(ends, length, "the ends");
    require_length(listed, length, "the axes");
    require_length(steps, length, "the steps");
  }
  const std::optional<Shape> axes = input.shape ? distinct_axes(listed, input.rank()) : std::nullopt;
  if (!starts || !ends || !axes || !steps)
    return context.add_output({input.element, unknown_sizes_like(input)});
  context.add_output(slice_type(input, *axes, *starts, *ends, *steps));
}

void run_slice(KernelContext& context) {
  copy_region(context.input(0), sliced_region(context), context.output());
}

// Slice's starts say how many axes it cuts by default.
std::optional<int64_t> count_starts(const Node& slice) {
  const std::optional<Shape> starts = slice.input(1).type().constant_shape();
  return starts ? std::optional(element_count(*starts)) : std::nullopt;
}

AxisLink slice_axes(const InputAxis& from) {
  const Node& node = from.node;
  const std::optional<int64_t> count = count_starts(node);
  const std::optional<Shape> axes = count ? rules::listed_axes(node, 3, *count) : std::nullopt;
  if (from.input != 0 || !axes) return {};
  const auto entry = std::ranges::find_if(*axes, [&](int64_t axis) { return from.is(axis); }) - axes->begin();
  if (entry == std::ssize(*axes)) return AxisLink::kept(from.axis);
  const std::optional<Shape> starts = node.input(1).type().constant_contents();
  const std::optional<Shape> steps =
      node.has_input(4) ? node.input(4).type().constant_contents() : Shape(*count, 1);
  const bool is_block = starts && steps && steps->at(entry) == 1;
  return rules::cut_at(from, is_block ? std::optional(starts->at(entry)) : std::nullopt, from.axis);
}

bool relayout_slice(const Node& node, Relayout& layout) {
  const std::optional<int64_t> count = count_starts(node);
  return count && *count <= layout.rank() && rules::relayout_listed_axes(node, layout, 3, *count);
}

// A backward slice can keep the shape and still move the elements.
Value* whole_input(const Node& slice) {
  const std::optional<Shape> steps = slice.has_input(4) ? slice.input(4).type().constant_contents() : Shape();
  const bool steps_forward = steps && std::ranges::all_of(*steps, [](int64_t step) { return step > 0; });
  return steps_forward && same_type(slice.input(0).type(), slice.output().type()) ? &slice.input(0) : nullptr;
}

}  // namespace

StridedRegion sliced_region(const KernelContext& context) {
  const TensorView& input = context.input(0);
  StridedRegion region = {input.shape, strides_of(input.shape)};
  for (int64_t index = 0; index < context.input(1).size(); ++index) {
    const int axis = listed_axis(context, 3, index, input.rank());
    const int64_t start = context.input(1).integer_at(index);
    const int64_t size = input.shape[axis];
    const int64_t first = std::min(std::max<int64_t>(start < 0 ? start + size : start, 0), size - 1);
    const int64_t step = context.has_input(4) ? context.input(4).integer_at(index) : 1;
    narrow(region, axis, first, context.output().shape[axis], step);
  }
  return region;
}

constinit const Op ops::slice = {.name = "Slice",
                                 .summary = "A part of x, as ONNX's Slice.",
                                 .inputs = "x, starts, ends, axes?, steps?",
                                 .infer = infer_slice,
                                 .kernel = run_slice,
                                 .axes = slice_axes,
                                 .relayout = relayout_slice,
                                 .movement = Movement::picks,
                                 .size_inputs = all_inputs & ~input_bit(0),
                                 .unchanged_input = whole_input};

}  // namespace graphmill
