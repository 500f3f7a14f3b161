// What the records and type rules of the elementwise families share.
#pragma once

#include "ir/op.h"

namespace graphmill {

constexpr Op unary_op(std::string_view name, void (*infer)(TypeContext&), void (*kernel)(KernelContext&),
                      Attributes (*default_attributes)() = nullptr) {
  return {.name = name,
          .default_attributes = default_attributes,
          .infer = infer,
          .kernel = kernel,
          .in_place_inputs = input_bit(0),
          .is_elementwise = true};
}

constexpr Op binary_op(std::string_view name, void (*infer)(TypeContext&), void (*kernel)(KernelContext&)) {
  return {.name = name,
          .required_inputs = 2,
          .max_inputs = 2,
          .infer = infer,
          .kernel = kernel,
          .in_place_inputs = input_bit(0) | input_bit(1),
          .is_elementwise = true};
}

// The shape that all inputs broadcast to.
TensorType broadcast_type(const TypeContext& context, ElementType element);

void infer_float(TypeContext& context);
// In double precision, so that narrower results are rounded correctly and can judge other engines.
void map_floats(KernelContext& context, double (*function)(double));

template <double (*function)(double)>
constexpr Op float_op(std::string_view name) {
  return unary_op(name, infer_float, [](KernelContext& context) { map_floats(context, function); });
}

}  // namespace graphmill
