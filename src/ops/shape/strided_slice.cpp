// The type rules and the kernels share one piece of arithmetic, which is symbolic.
#include "ops/shape/strided_slice.h"

#include <algorithm>
#include <cstring>

#include "ir/kernel_context.h"
#include "ir/op_rules.h"
#include "ops/common/contents.h"
#include "ops/common/size_rules.h"

namespace graphmill {
namespace {

Dims copied(DimSpan dims) {
  return {dims.begin(), dims.end()};
}

void require_entries(DimSpan list, size_t wanted, std::string_view what) {
  if (list.size() != wanted) require_length(copied(list), wanted, what);
}

// An index or step beyond any axis acts as one just beyond, which is small enough to compute with.
Dim limited(const Dim& index) {
  return index.is_constant() ? std::clamp(index.value(), -2 * longest_axis, 2 * longest_axis) : index;
}

Dim bound_position(const Dim& index, const Dim& size) {
  const Dim is_negative = is_less(index, 0);
  return is_negative == 0 ? limited(index) : limited(index) + (is_negative * size);
}

bool is_proved_at_most(const Dim& first, const Dim& second) {
  return is_less(second, first) == 0;
}

// An absent bound takes all there is on its side.
SlicePlan::Axis range_on(const Dim& size, const Dim* begin, const Dim* end, const Dim& given_step) {
  if (!given_step.is_constant()) return {Dim::unknown(), Dim::unknown(), Dim::unknown()};
  const int64_t step = limited(given_step).value();
  if (step > 0) {
    const Dim from = begin != nullptr ? max(bound_position(*begin, size), 0) : 0;
    const Dim to = end != nullptr ? min(bound_position(*end, size), size) : size;
    return {from, to == size && from == 0 && step == 1 ? size : ceil_divide(max(to - from, 0), step), step};
  }
  const Dim from = begin != nullptr ? min(bound_position(*begin, size), size - 1) : size - 1;
  const Dim to = end != nullptr ? max(bound_position(*end, size), -1) : -1;
  return {from, ceil_divide(max(from - to, 0), -step), step};
}

void add_single_index(SlicePlan& plan, const Dim& size, const Dim& index, const Dim& step) {
  if (step.is_constant() && step.value() < 0)
    fail(ErrorKind::bad_model, "a single index needs a positive step");
  const Dim position = bound_position(index, size);
  if (is_less(position, 0) == 1 || is_less(position, size) == 0) {
    fail(ErrorKind::bad_input, "index {} is out of range for an axis of size {}", to_string(index),
         to_string(size));
  }
  plan.is_safe = plan.is_safe && is_proved_at_most(0, position) && is_proved_at_most(position + 1, size);
  plan.axes.push_back({position, 1});
}

bool has_bit(int64_t mask, size_t entry) {
  return entry < 64 && ((mask >> entry) & 1) != 0;
}

// How many axes the ellipsis stands for, or are left over where there is none.
int64_t unnamed_axes(size_t rank, size_t entries, const StridedSliceAttributes& masks) {
  if ((masks.ellipsis_mask & (masks.ellipsis_mask - std::uint64_t{1})) != 0) {
    fail(ErrorKind::bad_model, "a slice can have only one ellipsis");
  }
  size_t named = 0;
  for (size_t entry = 0; entry < entries; ++entry) {
    if (!has_bit(masks.ellipsis_mask | masks.new_axis_mask, entry)) ++named;
  }
  if (named > rank) fail(ErrorKind::bad_model, "{} indices are too many for rank {}", named, rank);
  return rank - named;
}

StridedRegion region_of(const SlicePlan& plan, const Shape& shape) {
  StridedRegion region = {shape, strides_of(shape)};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto& [start, count, step] = plan.axes[axis];
    region.shape[axis] = count.value();
    if (count.value() > 0) region.offset += start.value() * region.strides[axis];
    // A step that is never taken may be large enough to overflow.
    if (count.value() > 1) region.strides[axis] *= step.value();
  }
  return region;
}

TensorType sliced_type(const TensorType& input, const SlicePlan& plan) {
  TensorType result = checked_type(input.element, copied(plan.shape));
  const auto is_fixed = [](const SlicePlan::Axis& axis) { return axis.start.is_constant(); };
  if (!std::ranges::all_of(plan.axes, is_fixed)) return result;
  return follow_region(std::move(result), input,
                       [&](const Shape& from, const Shape&) { return region_of(plan, from); });
}

std::optional<SlicePlan> strided_plan(const TypeContext& context) {
  const std::optional<Dims> begins = index_list(context, 1, "the begins");
  const std::optional<Dims> ends = index_list(context, 2, "the ends");
  const std::optional<Dims> steps = index_list(context, 3, "the steps");
  if (!context.input(0).shape || !begins || !ends || !steps) return std::nullopt;
  return plan_strided_slice(*context.input(0).shape, *begins, *ends, *steps,
                            context.attributes<StridedSliceAttributes>());
}

DimList sizes_of(const TensorView& tensor) {
  return {tensor.shape.begin(), tensor.shape.end()};
}

DimList bounds_in(const TensorView& tensor) {
  DimList values(tensor.size());
  for (size_t index = 0; index < values.size(); ++index) values[index] = tensor.integer_at(index);
  return values;
}

SlicePlan strided_plan(const KernelContext& context) {
  return plan_strided_slice(sizes_of(context.input(0)), bounds_in(context.input(1)),
                            bounds_in(context.input(2)), bounds_in(context.input(3)),
                            context.attributes<StridedSliceAttributes>());
}

void copy_slice(KernelContext& context, const SlicePlan& plan) {
  const StridedRegion region = region_of(plan, context.input(0).shape);
  copy_region(context.input(0), region, {context.output().type, region.shape, context.output().data});
}

void infer_strided_slice(TypeContext& context) {
  const std::optional<SlicePlan> plan = strided_plan(context);
  context.add_output(plan ? sliced_type(context.input(0), *plan) : TensorType{context.input(0).element});
}

void run_strided_slice(KernelContext& context) {
  copy_slice(context, strided_plan(context));
}

void infer_strided_update(TypeContext& context) {
  const TensorType& input = context.input(0);
  const TensorType& values = context.input(4);
  require_element(values, input.element, "the values");
  const std::optional<SlicePlan> plan = strided_plan(context);
  if (plan && values.shape) require_broadcasts_to(*values.shape, copied(plan->shape), "the values");
  context.add_output({input.element, input.shape});
}

void run_strided_update(KernelContext& context) {
  const TensorView& output = context.output();
  const TensorView& values = context.input(4);
  const SlicePlan plan = strided_plan(context);
  const StridedRegion region = region_of(plan, output.shape);
  const Shape shape = *constants_of(plan.shape);
  // The region and the result differ only in axes of size 1.
  const Shape value_strides = broadcast_strides(values.shape, shape.size());
  StridedWalk walk;
  size_t region_axis = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    while (region.shape[region_axis] == 1) ++region_axis;
    walk.add_axis(shape[axis], {value_strides[axis], region.strides[region_axis++]});
  }
  std::memmove(output.data, context.input(0).data, output.bytes());
  copy_along(walk, output.type, values.data, address_of(output, region.offset));
}

SlicePlan plan_block(DimSpan shape, DimSpan begins, DimSpan sizes) {
  require_entries(begins, shape.size(), "the begins");
  require_entries(sizes, shape.size(), "the sizes");
  SlicePlan plan;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim begin = limited(begins[axis]);
    const Dim rest = shape[axis] - begin;
    const Dim reaches_end = is_equal(sizes[axis], -1);
    const Dim count = reaches_end == 0 ? limited(sizes[axis]) : sizes[axis] + (reaches_end * (rest + 1));
    if (is_less(begin, 0) == 1 || is_less(count, 0) == 1 || is_less(rest, count) == 1) {
      fail(ErrorKind::bad_input, "a block of shape {} at {} does not lie within {}", to_string(copied(sizes)),
           to_string(copied(begins)), to_string(copied(shape)));
    }
    plan.axes.push_back({begin, count});
    plan.shape.push_back(count);
  }
  return plan;
}

void infer_slice_block(TypeContext& context) {
  const TensorType& input = context.input(0);
  const std::optional<Dims> begins = index_list(context, 1, "the begins");
  const std::optional<Dims> sizes = index_list(context, 2, "the sizes");
  if (!begins || !sizes) return context.add_output({input.element, unknown_sizes_like(input)});
  const Dims shape = input.shape.value_or(Dims(sizes->size(), Dim::unknown()));
  context.add_output(sliced_type(input, plan_block(shape, *begins, *sizes)));
}

void run_slice_block(KernelContext& context) {
  copy_slice(context, plan_block(sizes_of(context.input(0)), bounds_in(context.input(1)),
                                 bounds_in(context.input(2))));
}

AxisLink slice_block_axes(const InputAxis& from) {
  if (from.input != 0 || !from.output_type().shape) return {};
  if (from.output_type().dim(from.axis) == from.type().dim(from.axis)) return AxisLink::kept(from.axis);
  const std::optional<Shape> begins = from.node.input(1).type().constant_contents();
  return rules::cut_at(from, begins ? std::optional(begins->at(from.axis)) : std::nullopt, from.axis);
}

}  // namespace

SlicePlan plan_strided_slice(DimSpan shape, DimSpan begins, DimSpan ends, DimSpan steps,
                             const StridedSliceAttributes& masks) {
  require_entries(ends, begins.size(), "the ends");
  require_entries(steps, begins.size(), "the steps");
  const int64_t unnamed = unnamed_axes(shape.size(), begins.size(), masks);
  SlicePlan plan;
  const auto keep_axes = [&](int64_t count) {
    for (; count > 0; --count) {
      plan.shape.push_back(shape[plan.axes.size()]);
      plan.axes.push_back({0, plan.shape.back()});
    }
  };
  for (size_t entry = 0; entry < begins.size(); ++entry) {
    if (has_bit(masks.ellipsis_mask, entry)) {
      keep_axes(unnamed);
    } else if (has_bit(masks.new_axis_mask, entry)) {
      plan.shape.emplace_back(1);
    } else if (steps[entry] == 0) {
      fail(ErrorKind::bad_model, "a step must not be zero");
    } else if (has_bit(masks.shrink_axis_mask, entry)) {
      add_single_index(plan, shape[plan.axes.size()], begins[entry], steps[entry]);
    } else {
      const Dim* begin = has_bit(masks.begin_mask, entry) ? nullptr : &begins[entry];
      const Dim* end = has_bit(masks.end_mask, entry) ? nullptr : &ends[entry];
      plan.axes.push_back(range_on(shape[plan.axes.size()], begin, end, steps[entry]));
      plan.shape.push_back(plan.axes.back().count);
    }
  }
  keep_axes(shape.size() - plan.axes.size());
  return plan;
}

constinit const Op ops::strided_slice = {
    .name = "StridedSlice",
    .summary = "NumPy's indexing. Bit i of a mask is about entry i of the lists, as in TensorFlow.",
    .inputs = "x, begins, ends, steps",
    .default_attributes = defaults_of<StridedSliceAttributes>,
    .infer = infer_strided_slice,
    .kernel = run_strided_slice,
    .axes = rules::opaque};
constinit const Op ops::strided_update = {
    .name = "StridedUpdate",
    .summary = "x with that StridedSlice replaced by the broadcast values.",
    .inputs = "x, begins, ends, steps, values",
    .default_attributes = defaults_of<StridedSliceAttributes>,
    .infer = infer_strided_update,
    .kernel = run_strided_update,
    .axes = rules::same_axes,
    .movement = Movement::embeds,
    .linear_inputs = input_bit(0) | input_bit(4),
    .copied_inputs = input_bit(0) | input_bit(4)};
constinit const Op ops::slice_block = {
    .name = "SliceBlock",
    .summary = "A block of x, which must lie within it. A size of -1 reaches the end.",
    .inputs = "x, begins, sizes",
    .infer = infer_slice_block,
    .kernel = run_slice_block,
    .axes = slice_block_axes,
    .movement = Movement::picks,
    .size_inputs = input_bit(1) | input_bit(2)};

void register_strided_slice_ops(OpList& list) {
  list.insert(list.end(), {&ops::strided_slice, &ops::strided_update, &ops::slice_block});
}

}  // namespace graphmill
