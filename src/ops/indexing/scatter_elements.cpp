#include "ops/indexing/scatter_elements.h"

#include <cstring>
#include <numeric>

#include "ir/evaluate.h"
#include "ir/op_rules.h"
#include "ops/common/type_rules.h"
#include "ops/indexing/indexing.h"

namespace graphmill {
namespace {

void infer_scatter_elements(TypeContext& context) {
  const auto& attributes = context.attributes<ScatterElementsAttributes>();
  const TensorType& input = context.input(0);
  const TensorType& updates = context.input(2);
  if (attributes.combine != Combine::replace && !is_float(input.element) && !is_integer(input.element))
    fail(ErrorKind::unsupported, "only integers and floats can be combined, not {}", to_string(input));
  const TensorType wanted =
      infer_types(ops::gather_elements, AxisAttributes{attributes.axis}, context.inputs.first(2)).front();
  if (contradict({updates.element, updates.shape}, wanted))
    fail(ErrorKind::bad_model, "the updates must be {}, but are {}", to_string(wanted), to_string(updates));
  context.add_output({input.element, input.shape});
}

void run_scatter_elements(KernelContext& context) {
  const auto& attributes = context.attributes<ScatterElementsAttributes>();
  const TensorView& output = context.output();
  const Tensor all = Tensor::uninitialised(ElementType::int64, output.shape);
  std::iota(all.as<int64_t>(), all.as<int64_t>() + all.size(), int64_t{0});
  const std::array<const TensorView*, 2> operands = {&all, &context.input(1)};
  const Tensor positions = evaluate(ops::gather_elements, operands, AxisAttributes{attributes.axis}).front();
  if (output.data != context.input(0).data) std::memcpy(output.data, context.input(0).data, output.bytes());
  scatter_into({output.type, {output.size()}, output.data}, positions, context.input(2),
               {.combine = attributes.combine});
}

}  // namespace

constinit const Op ops::scatter_elements = {
    .name = "ScatterElements",
    .summary = "Combines the updates, in order, into the elements that GatherElements would read.",
    .inputs = "x, indices, updates",
    .default_attributes = defaults_of<ScatterElementsAttributes>,
    .infer = infer_scatter_elements,
    .kernel = run_scatter_elements,
    .in_place_inputs = input_bit(0),
    .axes = rules::same_axes,
    .flops = [](const KernelContext& step) { return rules::elements(step.input(2)); },
    .halves = Halves::as_given};

}  // namespace graphmill
