#include "ops/elementwise/elementwise_rules.h"

#include "ops/common/size_rules.h"
#include "ops/elementwise/elementwise.h"

namespace graphmill {

TensorType broadcast_type(const TypeContext& context, ElementType element) {
  Dims shape;
  for (int index = 0; index < context.input_count(); ++index) {
    if (!context.input(index).shape) return {element};
    shape = broadcast_shapes(shape, *context.input(index).shape);
  }
  return checked_type(element, std::move(shape));
}

void infer_float(TypeContext& context) {
  require_float(context.input(0), "the input");
  context.add_output(context.input(0));
}

void map_floats(KernelContext& context, double (*function)(double)) {
  map_elements<double>(context, function);
}

}  // namespace graphmill
