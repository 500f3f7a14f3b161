#include "passes/common/known_value.h"

#include "ops/shape/shape.h"

namespace graphmill {

bool is_worked_out(const TensorType& type) {
  return type.contents && all_known(*type.contents) && type.constant_shape();
}

std::pair<const Op*, Attributes> known_value(const TensorType& type) {
  const Shape shape = *type.constant_shape();
  if (const std::optional<Shape> elements = type.constant_contents()) {
    return {&ops::constant, ConstantAttributes{Tensor::from_integers(type.element, shape,
                                                                     {elements->begin(), elements->end()})}};
  }
  return {&ops::shape_value,
          ShapeValueAttributes{.element = type.element, .shape = shape, .contents = *type.contents}};
}

}  // namespace graphmill
