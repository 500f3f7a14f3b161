// Cast and Bitcast.
#include <cstring>

#include "ir/axis_map.h"
#include "ir/kernel_context.h"
#include "ir/op_rules.h"
#include "ops/common/contents.h"
#include "ops/common/size_rules.h"
#include "ops/elementwise/special_functions.h"
#include "ops/elementwise/unary.h"

namespace graphmill {
namespace {

void infer_cast(TypeContext& context) {
  const TensorType type = {.element = context.attributes<CastAttributes>().to,
                           .shape = context.input(0).shape};
  context.add_output(
      follow_elementwise(type, context, [](std::span<const Dim> operands) { return operands[0]; }));
}

void run_cast(KernelContext& context) {
  const TensorView& input = context.input(0);
  convert_elements(input.type, input.data, context.output().type, context.output().data, input.size());
}

void infer_bitcast(TypeContext& context) {
  const TensorType& input = context.input(0);
  TensorType result = {context.attributes<CastAttributes>().to, input.shape};
  const auto is_plain_bits = [](ElementType type) {
    return is_float(type) || is_integer(type) || type == ElementType::complex64;
  };
  if (!is_plain_bits(input.element) || !is_plain_bits(result.element)) {
    fail(ErrorKind::bad_model, "the bits of {} cannot be read as {}", name_of(input.element),
         name_of(result.element));
  }
  const int64_t from = size_of(input.element);
  const int64_t to = size_of(result.element);
  if (input.shape && from > to) result.shape->emplace_back(from / to);
  if (input.shape && from < to) {
    require_equal(input.dim(normalise_axis(-1, input.rank())), to / from, "the size of the last axis");
    result.shape->pop_back();
  }
  context.add_output(std::move(result));
}

AxisLink bitcast_axes(const InputAxis& from) {
  if (from.axis < from.output_type().rank()) return AxisLink::kept(from.axis);
  return {.kind = AxisLink::Kind::mixed};
}

void run_bitcast(KernelContext& context) {
  std::memcpy(context.output().data, context.input(0).data, context.output().bytes());
}

}  // namespace

constinit const Op ops::cast = {.name = "Cast",
                                .summary = "Converts each element to another type.",
                                .default_attributes = defaults_of<CastAttributes>,
                                .infer = infer_cast,
                                .kernel = run_cast,
                                .in_place_inputs = input_bit(0),
                                .is_elementwise = true,
                                .halves = Halves::as_given};

constinit const Op ops::bitcast = {
    .name = "Bitcast",
    .summary = "The same bytes as another type. A last axis comes or goes where the sizes differ.",
    .default_attributes = defaults_of<CastAttributes>,
    .infer = infer_bitcast,
    .kernel = run_bitcast,
    .axes = bitcast_axes,
    .flops = rules::flops_per_input<0>,
    .halves = Halves::as_given};

}  // namespace graphmill
