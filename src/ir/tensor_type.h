// What is known about a value before it is computed.
#pragma once

#include "ir/dim.h"

namespace graphmill {

// Integer and boolean tensors of up to this many elements are followed symbolically.
constexpr int64_t max_followed_elements = 64;

struct TensorType {
  ElementType element = ElementType::float32;
  // Unset where even the rank is unknown.
  std::optional<Dims> shape;
  // The elements, row-major, of a small integer or boolean tensor of constant shape. Some may be unknown.
  std::optional<Dims> contents;

  // With contents, where the tensor is small enough.
  static TensorType of(const TensorView& tensor);

  // Only where the shape is set. A negative axis counts from the end.
  int rank() const;
  const Dim& dim(int64_t axis) const;

  bool has_rank(int wanted) const { return shape && rank() == wanted; }
  // Every dimension can be evaluated from the input shapes.
  bool is_static() const { return shape && all_known(*shape); }
  std::optional<Shape> constant_shape() const;
  std::optional<Shape> constant_contents() const;
};

// The same element type and provably the same shape.
bool same_type(const TensorType& first, const TensorType& second);
// What holds for a value that has either type. Their element types are the same.
TensorType common_type(const TensorType& first, const TensorType& second);
// No tensor can have both types.
bool contradict(const TensorType& first, const TensorType& second);

// "float32[batch, 3]", or "float32[*]" where the rank is unknown.
std::string to_string(const TensorType& type);

}  // namespace graphmill
