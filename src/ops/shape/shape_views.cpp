// The ops of shape.h that give the same bytes another shape.
#include <algorithm>
#include <cstring>

#include "ir/kernel_context.h"
#include "ir/op_rules.h"
#include "ops/common/contents.h"
#include "ops/common/size_rules.h"
#include "ops/shape/shape.h"

namespace graphmill {
namespace {

void run_view(KernelContext& context) {
  const TensorView& output = context.output();
  if (output.data != context.input(0).data) std::memmove(output.data, context.input(0).data, output.bytes());
}

[[noreturn]] void fail_to_reshape(const TensorType& input, const Dims& target) {
  fail(ErrorKind::bad_model, "the elements of {} do not fit the shape {}", to_string(input),
       to_string(target));
}

void add_view(TypeContext& context, std::optional<Dims> shape) {
  const TensorType& input = context.input(0);
  TensorType output = checked_type(input.element, std::move(shape));
  if (input.shape && output.shape && differ(product(*input.shape), product(*output.shape))) {
    fail_to_reshape(input, *output.shape);
  }
  context.add_output(input.contents ? with_contents(std::move(output), *input.contents) : std::move(output));
}

void infer_identity(TypeContext& context) {
  context.add_output(context.input(0));
}

// The size that -1 stands for, given the other sizes. Axes that the target copies are left out of both
// counts, so they may be unknown or empty.
Dim remaining_size(const TensorType& input, const Dims& target, const Dims& sizes, bool allow_zero) {
  if (!input.shape) return Dim::unknown();
  const auto is_copied = [&](size_t axis) {
    return !allow_zero && axis < target.size() && target[axis] == 0;
  };
  Dim total = 1;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (!is_copied(axis)) total = total * input.dim(axis);
  }
  Dim taken = 1;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (!is_copied(axis)) taken = taken * sizes[axis];
  }
  if (total.is_constant() && taken.is_constant() && total.value() % taken.value() != 0) {
    fail_to_reshape(input, target);
  }
  return floor_divide(total, taken);
}

// Beside a size of zero any size would do. As in TensorFlow, the empty axes are left out of both counts, so a
// batch of no images is flattened like any other.
Dim remaining_size_when_empty(TensorType input, const Dims& target, Dims sizes) {
  if (!input.constant_shape()) return Dim::unknown();
  if (product(*input.shape) != 0) fail_to_reshape(input, target);
  std::ranges::replace(*input.shape, Dim(0), Dim(1));
  std::ranges::replace(sizes, Dim(0), Dim(1));
  return floor_divide(product(*input.shape), product(sizes));
}

// A symbolic size is taken literally, unless it could be -1.
Dim literal_size(const Dim& size, const TensorType& input) {
  require_size(size, "a size of the target");
  if (!size.is_known() || size.lowest() >= 0) return size;
  const bool is_input_size = input.shape && std::ranges::count(*input.shape, size) > 0;
  return is_input_size ? size : Dim::unknown();
}

void infer_reshape(TypeContext& context) {
  const TensorType& input = context.input(0);
  const bool allow_zero = context.attributes<ReshapeAttributes>().allow_zero;
  const std::optional<Dims> target = index_list(context, 1, "the target");
  if (!target) return add_view(context, std::nullopt);
  Dims sizes(target->size(), 1);
  std::optional<size_t> free_axis;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const Dim& size = (*target)[axis];
    if (size == -1) {
      if (free_axis) fail(ErrorKind::bad_model, "the target {} has more than one -1", to_string(*target));
      free_axis = axis;
    } else if (size == 0 && !allow_zero) {
      if (input.shape && axis >= input.rank()) {
        fail(ErrorKind::bad_model, "the target {} copies axis {}, which {} lacks", to_string(*target), axis,
             to_string(input));
      }
      sizes[axis] = input.shape ? input.dim(axis) : Dim::unknown();
    } else {
      sizes[axis] = literal_size(size, input);
    }
  }
  if (free_axis) {
    const TensorType others = checked_type(input.element, sizes);
    sizes[*free_axis] = allow_zero && std::ranges::count(*target, Dim(0)) > 0
                            ? remaining_size_when_empty(input, *target, *others.shape)
                            : remaining_size(input, *target, *others.shape, allow_zero);
  }
  add_view(context, std::move(sizes));
}

void infer_flatten(TypeContext& context) {
  const TensorType& input = context.input(0);
  const int64_t axis = context.attributes<AxisAttributes>().axis;
  if (!input.shape) return add_view(context, Dims{axis == 0 ? Dim(1) : Dim::unknown(), Dim::unknown()});
  const int cut = axis == input.rank() ? input.rank() : normalise_axis(axis, input.rank());
  const std::span<const Dim> sizes = *input.shape;
  add_view(context, Dims{product(sizes.first(cut)), product(sizes.subspan(cut))});
}

std::optional<Dims> without_ones(const TensorType& input) {
  if (!input.shape) return std::nullopt;
  Dims sizes;
  for (const Dim& size : *input.shape) {
    if (size == 1) continue;
    if (!differ(size, 1)) return std::nullopt;
    sizes.push_back(size);
  }
  return sizes;
}

std::vector<bool> mark_axes(const Shape& axes, size_t rank) {
  std::vector<bool> marked(rank);
  for (const int64_t axis : axes) marked[axis] = true;
  return marked;
}

void infer_squeeze(TypeContext& context) {
  const TensorType& input = context.input(0);
  if (!context.has_input(1)) return add_view(context, without_ones(input));
  const std::optional<Dims> list = index_list(context, 1, "the axes");
  if (!list || !input.shape) return add_view(context, std::nullopt);
  const std::optional<Shape> axes = distinct_axes(list, input.rank());
  if (!axes) return add_view(context, Dims(input.rank() - list->size(), Dim::unknown()));
  const std::vector<bool> dropped = mark_axes(*axes, input.rank());
  Dims sizes;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (dropped[axis]) {
      require_equal(input.dim(axis), 1, "the size of a squeezed axis");
    } else {
      sizes.push_back(input.dim(axis));
    }
  }
  add_view(context, std::move(sizes));
}

void infer_unsqueeze(TypeContext& context) {
  const TensorType& input = context.input(0);
  const std::optional<Dims> list = index_list(context, 1, "the axes");
  if (!list || !input.shape) return add_view(context, std::nullopt);
  Dims sizes(input.rank() + list->size(), Dim::unknown());
  if (const std::optional<Shape> axes = distinct_axes(list, sizes.size())) {
    const std::vector<bool> added = mark_axes(*axes, sizes.size());
    int next = 0;
    for (size_t axis = 0; axis < sizes.size(); ++axis) sizes[axis] = added[axis] ? Dim(1) : input.dim(next++);
  }
  add_view(context, std::move(sizes));
}

void infer_target_shape(TypeContext& context) {
  add_view(context, resolve_all(context, context.attributes<TargetShapeAttributes>().shape, "the shape"));
}

// A reshape that keeps batch and channels regroups only pixels, which it can do in either layout.
bool relayout_trans_shape(const Node& node, Relayout& layout) {
  const TensorType& from = node.input(0).type();
  Dims shape = node.attributes<TargetShapeAttributes>().shape;
  if (!layout.is_channels_last() || !from.shape || shape.size() < 3 || shape[0] != from.dim(0) ||
      shape[1] != from.dim(1))
    return false;
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  layout.output_places = channels_last_places(static_cast<int>(shape.size()));
  layout.attributes = TargetShapeAttributes{std::move(shape)};
  return true;
}

}  // namespace

constinit const Op ops::identity = {.name = "Identity",
                                    .summary = "x itself.",
                                    .infer = infer_identity,
                                    .kernel = run_view,
                                    .in_place_inputs = input_bit(0),
                                    .is_view = true,
                                    .is_pass_through = true,
                                    .unchanged_input = rules::first_input};
constinit const Op ops::reshape = {
    .name = "Reshape",
    .summary = "x with another shape. One size may be -1, and 0 copies a size unless `allow_zero` is set.",
    .inputs = "x, target",
    .default_attributes = defaults_of<ReshapeAttributes>,
    .infer = infer_reshape,
    .kernel = run_view,
    .in_place_inputs = input_bit(0),
    .is_view = true,
    .size_inputs = input_bit(1),
    .has_listed_shape = [](const Node& node) { return node.attributes<ReshapeAttributes>().allow_zero; }};
constinit const Op ops::flatten = {.name = "Flatten",
                                   .summary = "A matrix, whose rows are the axes before `axis`.",
                                   .default_attributes = defaults_of<AxisAttributes>,
                                   .infer = infer_flatten,
                                   .kernel = run_view,
                                   .in_place_inputs = input_bit(0),
                                   .is_view = true};
constinit const Op ops::squeeze = {.name = "Squeeze",
                                   .summary = "Drops axes of size 1, by default all.",
                                   .inputs = "x, axes?",
                                   .infer = infer_squeeze,
                                   .kernel = run_view,
                                   .in_place_inputs = input_bit(0),
                                   .is_view = true};
constinit const Op ops::unsqueeze = {.name = "Unsqueeze",
                                     .summary = "Adds axes of size 1.",
                                     .inputs = "x, axes",
                                     .infer = infer_unsqueeze,
                                     .kernel = run_view,
                                     .in_place_inputs = input_bit(0),
                                     .is_view = true};
constinit const Op ops::trans_shape = {.name = "TransShape",
                                       .summary = "x with a shape that is known when compiling.",
                                       .default_attributes = defaults_of<TargetShapeAttributes>,
                                       .infer = infer_target_shape,
                                       .kernel = run_view,
                                       .in_place_inputs = input_bit(0),
                                       .is_view = true,
                                       .relayout = relayout_trans_shape};
constinit const Op ops::memcpy = {
    .name = "Memcpy",
    .summary = "A copy with another shape. It is a view where the planner allows.",
    .default_attributes = defaults_of<TargetShapeAttributes>,
    .infer = infer_target_shape,
    .kernel = run_view,
    .in_place_inputs = input_bit(0),
    .is_view = true,
    .is_internal = true};

}  // namespace graphmill
