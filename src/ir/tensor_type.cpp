#include "ir/tensor_type.h"

#include <algorithm>

#include "base/error.h"

namespace graphmill {
namespace {

bool lists_contradict(const std::optional<Dims>& first, const std::optional<Dims>& second) {
  return first && second && !std::ranges::equal(*first, *second, [](const Dim& left, const Dim& right) {
           return !differ(left, right);
         });
}

}  // namespace

TensorType TensorType::of(const TensorView& tensor) {
  TensorType type{tensor.type, dims_of(tensor.shape)};
  const int64_t size = tensor.size();
  if (is_float(tensor.type) || !is_convertible(tensor.type) || size > max_followed_elements) return type;
  Dims contents(size);
  for (int64_t index = 0; index < size; ++index) {
    const int64_t value = tensor.integer_at(index);
    if (value < 0 && tensor.type == ElementType::uint64) return type;
    contents[index] = value;
  }
  type.contents = std::move(contents);
  return type;
}

int TensorType::rank() const {
  GRAPHMILL_ASSERT(shape.has_value());
  return static_cast<int>(shape->size());
}

const Dim& TensorType::dim(int64_t axis) const {
  GRAPHMILL_ASSERT(axis >= -rank() && axis < rank());
  return (*shape)[axis < 0 ? axis + rank() : axis];
}

std::optional<Shape> TensorType::constant_shape() const {
  return shape ? constants_of(*shape) : std::nullopt;
}

std::optional<Shape> TensorType::constant_contents() const {
  return contents ? constants_of(*contents) : std::nullopt;
}

bool same_type(const TensorType& first, const TensorType& second) {
  return first.element == second.element && first.shape && first.shape == second.shape;
}

TensorType common_type(const TensorType& first, const TensorType& second) {
  TensorType type{first.element};
  if (!first.shape || !second.has_rank(first.rank())) return type;
  type.shape = first.shape;
  for (int axis = 0; axis < first.rank(); ++axis) {
    if (first.dim(axis) != second.dim(axis)) (*type.shape)[axis] = Dim::unknown();
  }
  return type;
}

bool contradict(const TensorType& first, const TensorType& second) {
  return first.element != second.element || lists_contradict(first.shape, second.shape) ||
         lists_contradict(first.contents, second.contents);
}

std::string to_string(const TensorType& type) {
  return std::string(name_of(type.element)) + (type.shape ? to_string(*type.shape) : "[*]");
}

}  // namespace graphmill
