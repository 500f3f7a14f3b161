// The ops of shape.h that make new tensors. Its views are in shape_views.cpp.
#include "ops/shape/shape.h"

#include <algorithm>
#include <cmath>

#include "ir/op_rules.h"
#include "ops/common/contents.h"
#include "ops/common/size_rules.h"
#include "ops/elementwise/elementwise.h"

namespace graphmill {
namespace {

// Sets each element to element_at(its index), converted.
template <typename Function>
void generate(const TensorView& output, const Function& element_at) {
  using T = std::invoke_result_t<Function, int64_t>;
  std::array<T, elementwise_chunk> chunk;
  const int64_t total = output.size();
  for (int64_t done = 0; done < total; done += elementwise_chunk) {
    const int64_t count = std::min(elementwise_chunk, total - done);
    for (int64_t index = 0; index < count; ++index) chunk[index] = element_at(done + index);
    convert_elements(computed_type<T>(), chunk.data(), output.type, address_of(output, done), count);
  }
}

void infer_shape(TypeContext& context) {
  const TensorType& input = context.input(0);
  if (!input.shape) return context.add_output({ElementType::int64, Dims{Dim::unknown()}});
  context.add_output(with_contents({ElementType::int64, Dims{input.rank()}}, *input.shape));
}

void run_shape(KernelContext& context) {
  std::ranges::copy(context.input(0).shape, context.output().as<int64_t>());
}

void infer_shape_value(TypeContext& context) {
  const auto& attributes = context.attributes<ShapeValueAttributes>();
  const TensorType type = checked_type(attributes.element, dims_of(attributes.shape));
  if (is_float(type.element)) fail(ErrorKind::bad_model, "the element type must not be a float");
  require_length(attributes.contents, element_count(attributes.shape), "the contents");
  context.add_output(with_contents(type, resolve_all(context, attributes.contents, "the contents")));
}

void run_shape_value(KernelContext& context) {
  const Dims& contents = context.attributes<ShapeValueAttributes>().contents;
  generate(context.output(), [&](int64_t index) {
    const Dim& dim = contents[index];
    const Dim value = context.bindings != nullptr ? dim.evaluate(*context.bindings) : dim;
    if (!value.is_constant()) fail(ErrorKind::bad_input, "{} has no value", to_string(dim));
    return value.value();
  });
}

[[noreturn]] void fail_on_zero_step() {
  fail(ErrorKind::bad_model, "the step must not be zero");
}

Dim float_range_length(const TypeContext& context) {
  const TensorView* start = context.constant(0);
  const TensorView* limit = context.constant(1);
  const TensorView* step = context.constant(2);
  if (step != nullptr && step->double_at(0) == 0) fail_on_zero_step();
  if (start == nullptr || limit == nullptr || step == nullptr) return Dim::unknown();
  const double length = std::ceil((limit->double_at(0) - start->double_at(0)) / step->double_at(0));
  if (std::isnan(length) || length > longest_axis) {
    fail(ErrorKind::limit, "the range would have {} elements", length);
  }
  return static_cast<int64_t>(std::max(length, 0.0));
}

Dim integer_range_length(const Dim& start, const Dim& limit, const Dim& step) {
  if (step == 0) fail_on_zero_step();
  if (!step.is_constant()) return Dim::unknown();
  const bool rises = step.value() > 0;
  const Dim& low = rises ? start : limit;
  const Dim& high = rises ? limit : start;
  if (!low.is_constant() || !high.is_constant()) return ceil_divide(max(high - low, 0), magnitude(step));
  if (high.value() <= low.value()) return 0;
  // The distance between two int64 values may need all 64 bits.
  const std::uint64_t distance = static_cast<std::uint64_t>(high.value()) - low.value();
  const auto step_bits = static_cast<std::uint64_t>(step.value());
  const std::uint64_t length = ((distance - 1) / (rises ? step_bits : -step_bits)) + 1;
  if (length > longest_axis) fail(ErrorKind::limit, "the range would have {} elements", length);
  return static_cast<int64_t>(length);
}

void infer_range(TypeContext& context) {
  const ElementType element = context.input(0).element;
  if (!is_float(element) && !is_signed_integer(element)) {
    fail(ErrorKind::bad_model, "the start must be a float or a signed integer, but is {}", name_of(element));
  }
  const std::array<std::string_view, 3> names = {"the start", "the limit", "the step"};
  for (int index = 0; index < 3; ++index) {
    require_element(context.input(index), element, names[index]);
    require_element_count(context.input(index), 1, names[index]);
  }
  if (is_float(element)) return context.add_output({element, Dims{float_range_length(context)}});
  const Dim start = content_at(context.input(0), 0);
  const Dim step = content_at(context.input(2), 0);
  const Dim length = integer_range_length(start, content_at(context.input(1), 0), step);
  TensorType type = checked_type(element, Dims{length});
  Dims contents(is_followed(type) ? length.value() : 0);
  for (size_t index = 0; index < contents.size(); ++index) {
    contents[index] = index == 0 ? start : contents[index - 1] + step;
  }
  context.add_output(with_contents(std::move(type), std::move(contents)));
}

void run_range(KernelContext& context) {
  const auto fill = [&]<typename T>(T start, T step) {
    generate(context.output(), [&](int64_t index) { return start + (static_cast<T>(index) * step); });
  };
  const TensorView& start = context.input(0);
  const TensorView& step = context.input(2);
  if (is_float(start.type)) return fill(start.double_at(0), step.double_at(0));
  fill(static_cast<std::uint64_t>(start.integer_at(0)), static_cast<std::uint64_t>(step.integer_at(0)));
}

}  // namespace

constinit const Op ops::shape_of = {.name = "Shape",
                                    .summary = "The sizes of x as an int64 vector.",
                                    .infer = infer_shape,
                                    .kernel = run_shape,
                                    .gives_shape = true,
                                    .axes = rules::opaque};
constinit const Op ops::shape_value = {.name = "ShapeValue",
                                       .summary = "A small tensor that is computed from symbols.",
                                       .inputs = "",
                                       .default_attributes = defaults_of<ShapeValueAttributes>,
                                       .infer = infer_shape_value,
                                       .kernel = run_shape_value,
                                       .is_internal = true,
                                       .axes = rules::opaque};
constinit const Op ops::range = {.name = "Range",
                                 .summary = "Evenly spaced numbers, up to but without the limit.",
                                 .inputs = "start, limit, step",
                                 .infer = infer_range,
                                 .kernel = run_range,
                                 .axes = rules::opaque,
                                 .size_inputs = all_inputs};

void register_shape_ops(OpList& list) {
  list.insert(list.end(), {&ops::identity, &ops::reshape, &ops::flatten, &ops::squeeze, &ops::unsqueeze,
                           &ops::trans_shape, &ops::memcpy, &ops::shape_of, &ops::shape_value, &ops::range});
}

}  // namespace graphmill
