#include "ops/shape/axis_lists.h"

#include <algorithm>
#include <cstring>

#include "ir/kernel_context.h"
#include "ir/op_rules.h"
#include "ops/common/contents.h"
#include "ops/common/size_rules.h"

namespace graphmill {
namespace {

void infer_non_negative(TypeContext& context) {
  TensorType type = context.input(0);
  require_integer(type, "the input");
  // What is followed may be folded, and the check would go with it.
  if (type.contents) {
    for (Dim& value : *type.contents) {
      if (is_less(value, 0) != 0) value = Dim::unknown();
    }
  }
  context.add_output(std::move(type));
}

void run_non_negative(KernelContext& context) {
  const TensorView& input = context.input(0);
  const int64_t count = is_signed_integer(input.type) ? input.size() : 0;
  const auto check = [count](const auto& value_at) {
    for (int64_t index = 0; index < count; ++index) {
      const int64_t value = value_at(index);
      if (value < 0) fail(ErrorKind::bad_input, "element {} is {}, but must not be negative", index, value);
    }
  };
  if (input.type == ElementType::int32) {
    check([values = input.as<int32_t>()](int64_t index) { return values[index]; });
  } else if (input.type == ElementType::int64) {
    check([values = input.as<int64_t>()](int64_t index) { return values[index]; });
  } else {
    check([&](int64_t index) { return input.integer_at(index); });
  }
  std::memmove(context.output().data, input.data, input.bytes());
}

template <typename T>
void invert(const T* permutation, int64_t count, T* inverse) {
  std::fill_n(inverse, count, -1);
  for (int64_t index = 0; index < count; ++index) {
    const int64_t entry = permutation[index];
    if (entry < 0 || entry >= count || inverse[entry] >= 0)
      fail(ErrorKind::bad_input, "{} is out of range or repeated in a permutation of {}", entry, count);
    inverse[entry] = static_cast<T>(index);
  }
}

Shape integers_of(const TensorView& tensor) {
  Shape values(tensor.size());
  convert_elements(tensor.type, tensor.data, ElementType::int64, values.data(), tensor.size());
  return values;
}

Shape inverse_of(const Shape& permutation) {
  Shape inverse(permutation.size());
  invert(permutation.data(), std::ssize(permutation), inverse.data());
  return inverse;
}

void infer_invert_permutation(TypeContext& context) {
  const TensorType& input = context.input(0);
  require_index_type(input, "the permutation");
  require_rank(input, 1, "the permutation");
  const TensorType result = {input.element, input.shape.value_or(Dims{Dim::unknown()})};
  const std::optional<Shape> known = input.constant_contents();
  context.add_output(known ? with_contents(result, dims_of(inverse_of(*known))) : result);
}

void run_invert_permutation(KernelContext& context) {
  const TensorView& input = context.input(0);
  if (input.type == ElementType::int32)
    return invert(input.as<int32_t>(), input.size(), context.output().as<int32_t>());
  invert(input.as<int64_t>(), input.size(), context.output().as<int64_t>());
}

// Unset where it depends on what is not known.
std::optional<Shape> unit_axes(const Dims& shape, const Dims& other) {
  if (shape == other) return Shape{};
  const size_t rank = broadcast_shapes(shape, other).size();
  const size_t missing = rank - shape.size();
  Shape axes;
  for (size_t axis = 0; axis < rank; ++axis) {
    const Dim size = axis < missing ? 1 : shape[axis - missing];
    if (differ(size, 1)) continue;
    if (size != 1) return std::nullopt;
    axes.push_back(static_cast<int64_t>(axis));
  }
  const bool may_be_equal = std::ranges::equal(shape, other, std::not_fn(differ));
  return may_be_equal && !axes.empty() ? std::nullopt : std::optional(axes);
}

void infer_broadcast_axes(TypeContext& context) {
  const std::array shapes = {index_list(context, 0, "the first shape"),
                             index_list(context, 1, "the second shape")};
  for (const int side : {0, 1}) {
    const auto axes = shapes[0] && shapes[1] ? unit_axes(*shapes[side], *shapes[1 - side]) : std::nullopt;
    const TensorType type = {ElementType::int64, Dims{axes ? std::ssize(*axes) : Dim::unknown()}};
    context.add_output(axes ? with_contents(type, dims_of(*axes)) : type);
  }
}

void run_broadcast_axes(KernelContext& context) {
  const std::array shapes = {dims_of(integers_of(context.input(0))), dims_of(integers_of(context.input(1)))};
  for (const int side : {0, 1}) {
    std::ranges::copy(*unit_axes(shapes[side], shapes[1 - side]), context.output(side).as<int64_t>());
  }
}

}  // namespace

constinit const Op ops::non_negative = {.name = "NonNegative",
                                        .summary = "The same integers, but a negative one is an error.",
                                        .inputs = "indices",
                                        .infer = infer_non_negative,
                                        .kernel = run_non_negative,
                                        .in_place_inputs = input_bit(0),
                                        .is_pass_through = true};
constinit const Op ops::invert_permutation = {.name = "InvertPermutation",
                                              .summary = "The permutation that undoes it.",
                                              .inputs = "permutation",
                                              .infer = infer_invert_permutation,
                                              .kernel = run_invert_permutation,
                                              .axes = rules::opaque};
constinit const Op ops::broadcast_axes = {.name = "BroadcastAxes",
                                          .summary =
                                              "For each, the int64 axes of the broadcast shape on which it "
                                              "has size 1. There are none if the shapes are equal.",
                                          .inputs = "first_shape, second_shape",
                                          .infer = infer_broadcast_axes,
                                          .kernel = run_broadcast_axes,
                                          .axes = rules::opaque};

void register_axis_list_ops(OpList& list) {
  list.insert(list.end(), {&ops::non_negative, &ops::invert_permutation, &ops::broadcast_axes});
}

}  // namespace graphmill
