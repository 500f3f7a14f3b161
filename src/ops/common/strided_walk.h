// Visits the positions of a shape in row-major order, and the elements that they stand for in other tensors.
#pragma once

#include <absl/functional/function_ref.h>

#include <array>
#include <type_traits>

#include "base/tensor.h"

namespace graphmill {

// Axes that are contiguous in every operand are merged, so that rows are as long as they can be.
class StridedWalk {
 public:
  static constexpr int max_operands = 3;
  // One for each operand, in elements.
  using Offsets = std::array<int64_t, max_operands>;

  StridedWalk() = default;
  StridedWalk(const Shape& shape, std::span<const Shape> operand_strides);

  // Adds an axis inside those so far.
  void add_axis(int64_t size, const Offsets& strides);

  int64_t row_length() const { return row_.size; }
  const Offsets& row_strides() const { return row_.strides; }
  // `position` counts the elements before the row.
  void for_each_row(absl::FunctionRef<void(int64_t position, const Offsets& offsets)> visit) const;

 private:
  struct Axis {
    int64_t size = 1;
    Offsets strides = {};
  };

  // Tile walks two axes for each of its own.
  absl::InlinedVector<Axis, 16> outer_;
  Axis row_;
  bool empty_ = false;
};

// Strides that read a tensor of this shape as if it were broadcast to a higher or equal rank.
Shape broadcast_strides(const Shape& shape, size_t rank);

// Some of a tensor's elements, in any order. A stride may be zero or negative.
struct StridedRegion {
  Shape shape;
  Shape strides;
  int64_t offset = 0;
};

// Copies along a walk whose operands are the source and then the target.
void copy_along(const StridedWalk& walk, ElementType type, const void* source, void* target);
// Fills all of `target`, which has the region's shape.
void copy_region(const TensorView& source, const StridedRegion& region, const TensorView& target);
void fill_with(const void* element, const TensorView& target);

inline std::byte* address_of(const TensorView& tensor, int64_t index) {
  return tensor.as<std::byte>() + (index * static_cast<int64_t>(size_of(tensor.type)));
}

// Calls `body` with the element size as a compile-time constant, which makes a memcpy of it one move.
template <typename Body>
void with_element_size(ElementType type, const Body& body) {
  switch (size_of(type)) {
    case 1:
      return body(std::integral_constant<int64_t, 1>{});
    case 2:
      return body(std::integral_constant<int64_t, 2>{});
    case 4:
      return body(std::integral_constant<int64_t, 4>{});
    default:
      return body(std::integral_constant<int64_t, 8>{});
  }
}

}  // namespace graphmill
