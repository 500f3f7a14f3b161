#include "ir/boundary_ops.h"

#include "ir/op_rules.h"

namespace graphmill {
namespace {

void infer_input(TypeContext& context) {
  const TensorType& type = context.attributes<InputAttributes>().type;
  for (const Dim& dim : type.shape.value_or(Dims{})) {
    if (dim.is_constant() && dim.value() < 0)
      fail(ErrorKind::bad_model, "the type {} has a negative size", to_string(type));
  }
  context.add_output({type.element, type.shape});
}

void infer_constant(TypeContext& context) {
  const Tensor& value = context.attributes<ConstantAttributes>().value;
  if (value.data == nullptr && value.size() > 0) fail(ErrorKind::bad_model, "has no value");
  context.add_output(TensorType::of(value));
}

void infer_output(TypeContext& /*context*/) {}

}  // namespace

const Op ops::input = {.name = "Input",
                       .summary = "A value that the caller feeds.",
                       .inputs = "",
                       .default_attributes = defaults_of<InputAttributes>,
                       .infer = infer_input,
                       .axes = rules::opaque};
const Op ops::constant = {.name = "Constant",
                          .summary = "A fixed tensor.",
                          .inputs = "",
                          .default_attributes = defaults_of<ConstantAttributes>,
                          .infer = infer_constant,
                          .axes = rules::opaque};
const Op ops::output = {.name = "Output",
                        .summary = "Makes x a result of the graph.",
                        .default_attributes = defaults_of<OutputAttributes>,
                        .infer = infer_output,
                        .has_effects = true};

void register_boundary_ops(OpList& list) {
  list.insert(list.end(), {&ops::input, &ops::constant, &ops::output});
}

}  // namespace graphmill
