#include "ir/op.h"

namespace graphmill {
namespace {

constexpr int highest_rank = 64;

}  // namespace

std::vector<TensorType> infer_types(const Op& op, const Attributes& attributes,
                                    std::span<const TypeContext::Input> inputs, const Bindings* bindings) {
  TypeContext context{inputs, attributes, bindings};
  const int count = context.input_count();
  if (count > op.max_inputs)
    fail(ErrorKind::bad_model, "has {} inputs, but takes at most {}", count, op.max_inputs);
  const int required = op.max_inputs == any_number ? std::max(count, op.required_inputs) : op.required_inputs;
  for (int index = 0; index < required; ++index) {
    if (!context.has_input(index)) fail(ErrorKind::bad_model, "input {} is missing", index);
  }
  op.infer(context);
  for (const TensorType& type : context.outputs) {
    if (type.shape && type.rank() > highest_rank)
      fail(ErrorKind::limit, "the rank is {}, and the limit is {}", type.rank(), highest_rank);
    if (const std::optional<Shape> shape = type.constant_shape()) element_count(*shape);
  }
  return std::move(context.outputs);
}

}  // namespace graphmill
