#include "ops/elementwise/elementwise_rules.h"

#include "ops/common/size_rules.h"

namespace graphmill {

TensorType broadcast_type(const TypeContext& context, ElementType element) {
  Dims shape;
  for (int index = 0; index < context.input_count(); ++index) {
    if (!context.input(index).shape) return {element};
    shape = broadcast_shapes(shape, *context.input(index).shape);
  }
  return checked_type(element, std::move(shape));
}

}  // namespace graphmill
