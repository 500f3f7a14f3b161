#include "ops/common/size_rules.h"

#include "ir/kernel_context.h"

namespace graphmill {

void require_size(const Dim& size, std::string_view what) {
  if (!size.is_known()) return;
  if (size.highest() < 0) fail(ErrorKind::bad_model, "{} is negative: {}", what, to_string(size));
  if (size.lowest() > longest_axis) fail(ErrorKind::limit, "{} is beyond 2^48: {}", what, to_string(size));
}

TensorType checked_type(ElementType element, std::optional<Dims> shape) {
  if (shape) {
    Shape constant_sizes;
    for (const Dim& size : *shape) {
      require_size(size, "a size of the result");
      if (size.is_constant()) constant_sizes.push_back(size.value());
    }
    element_count(constant_sizes);  // Fails where there are too many.
  }
  return {element, std::move(shape)};
}

std::optional<Dims> unknown_sizes_like(const TensorType& type) {
  if (!type.shape) return std::nullopt;
  return Dims(type.rank(), Dim::unknown());
}

Dims resolve_all(const TypeContext& context, Dims dims, std::string_view what) {
  for (Dim& dim : dims) {
    Dim resolved = context.resolve(dim);
    if (context.bindings != nullptr ? !resolved.is_constant() : !resolved.is_known()) {
      fail(ErrorKind::bad_model, "{} in {} has no value", to_string(dim), what);
    }
    dim = std::move(resolved);
  }
  return dims;
}

void require_number(const TensorType& type, std::string_view what) {
  if (type.element == ElementType::boolean) {
    fail(ErrorKind::bad_model, "{} must hold numbers, but is {}", what, to_string(type));
  }
}

void require_index_type(const TensorType& type, std::string_view what) {
  if (type.element != ElementType::int32 && type.element != ElementType::int64) {
    fail(ErrorKind::bad_model, "{} must be int32 or int64, but is {}", what, to_string(type));
  }
}

void require_element_count(const TensorType& type, int64_t wanted, std::string_view what) {
  if (type.shape && differ(product(*type.shape), wanted)) {
    fail(ErrorKind::bad_model, "{} must have {} element{}, but is {}", what, wanted, wanted == 1 ? "" : "s",
         to_string(type));
  }
}

std::optional<Dims> index_list(const TypeContext& context, int index, std::string_view what) {
  const TensorType& type = context.input(index);
  require_index_type(type, what);
  if (!type.has_rank(0)) require_rank(type, 1, what);
  return integer_list(context, index);
}

void require_length(const std::optional<Dims>& list, size_t wanted, std::string_view what) {
  if (list && list->size() != wanted) {
    fail(ErrorKind::bad_model, "{} must have length {}, not {}", what, wanted, list->size());
  }
}

Dims first_axes(int64_t count) {
  Dims axes;
  for (int64_t axis = 0; axis < count; ++axis) axes.emplace_back(axis);
  return axes;
}

std::optional<Shape> distinct_axes(const std::optional<Dims>& list, int64_t rank) {
  if (!list) return std::nullopt;
  if (list->size() > rank) fail(ErrorKind::bad_model, "{} axes are too many for rank {}", list->size(), rank);
  Shape axes;
  std::vector<bool> seen(rank);
  for (const Dim& entry : *list) {
    if (!entry.is_constant()) continue;
    const int axis = normalise_axis(entry.value(), rank);
    if (seen[axis]) fail(ErrorKind::bad_model, "axis {} is listed twice", axis);
    seen[axis] = true;
    axes.push_back(axis);
  }
  if (axes.size() != list->size()) return std::nullopt;
  return axes;
}

int listed_axis(const KernelContext& context, int index, int64_t position, int rank) {
  return normalise_axis(context.has_input(index) ? context.input(index).integer_at(position) : position,
                        rank);
}

}  // namespace graphmill
