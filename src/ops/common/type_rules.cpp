#include "ops/common/type_rules.h"

#include <algorithm>

namespace graphmill {

int normalise_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank)
    fail(ErrorKind::bad_model, "axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

void require_float(const TensorType& type, std::string_view what) {
  if (!is_float(type.element))
    fail(ErrorKind::bad_model, "{} must hold floats, but is {}", what, to_string(type));
}

void require_integer(const TensorType& type, std::string_view what) {
  if (!is_integer(type.element))
    fail(ErrorKind::bad_model, "{} must hold integers, but is {}", what, to_string(type));
}

void require_element(const TensorType& type, ElementType wanted, std::string_view what) {
  if (type.element != wanted)
    fail(ErrorKind::bad_model, "{} must be {}, but is {}", what, name_of(wanted), to_string(type));
}

void require_rank(const TensorType& type, int wanted, std::string_view what) {
  if (type.shape && type.rank() != wanted)
    fail(ErrorKind::bad_model, "{} must have rank {}, but is {}", what, wanted, to_string(type));
}

Dim require_equal(const Dim& found, const Dim& wanted, std::string_view what) {
  if (differ(found, wanted))
    fail(ErrorKind::bad_model, "{} must be {}, but is {}", what, to_string(wanted), to_string(found));
  return found.is_constant() || !wanted.is_known() ? found : wanted;
}

Dims broadcast_shapes(const Dims& first, const Dims& second) {
  const bool first_is_longer = first.size() >= second.size();
  Dims result = first_is_longer ? first : second;
  const Dims& shorter = first_is_longer ? second : first;
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    Dim& size = result[result.size() - shorter.size() + axis];
    if (differ(size, shorter[axis]) && differ(size, 1) && differ(shorter[axis], 1)) {
      fail(ErrorKind::bad_model, "the shapes {} and {} do not broadcast", to_string(first),
           to_string(second));
    }
    size = broadcast(size, shorter[axis]);
  }
  return result;
}

void require_broadcasts_to(const Dims& from, const Dims& to, std::string_view what) {
  bool fits = from.size() <= to.size();
  for (size_t axis = 0; fits && axis < from.size(); ++axis) {
    fits = !differ(from[axis], 1) || !differ(from[axis], to[to.size() - from.size() + axis]);
  }
  if (!fits)
    fail(ErrorKind::bad_model, "{} has shape {}, which does not broadcast to {}", what, to_string(from),
         to_string(to));
}

std::optional<Dims> integer_list(const TypeContext& context, int index) {
  const TensorType& type = context.input(index);
  if (type.contents) return type.contents;
  if (const TensorView* tensor = context.constant(index)) {
    Dims list(tensor->size());
    for (size_t position = 0; position < list.size(); ++position)
      list[position] = tensor->integer_at(position);
    return list;
  }
  const std::optional<Shape> shape = type.constant_shape();
  if (!shape || element_count(*shape) > max_followed_elements) return std::nullopt;
  return Dims(element_count(*shape), Dim::unknown());
}

}  // namespace graphmill
