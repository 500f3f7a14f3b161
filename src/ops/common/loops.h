// The inner loops and index arithmetic that the plain kernels of products, norms and reductions share.
#pragma once

#include <array>
#include <cmath>

#include "ops/common/operands.h"

namespace graphmill {

// Kernels keep this many sums on the stack at a time, so that they need no scratch memory.
constexpr int64_t block_size = 256;
template <typename T>
using SumBlock = std::array<Sum<T>, block_size>;

// Separate partial sums let the additions overlap.
template <typename T>
Sum<T> dot(const T* first, int64_t first_stride, const T* second, int64_t second_stride, int64_t count) {
  const auto term = [&](int64_t index) {
    return static_cast<Sum<T>>(first[index * first_stride]) *
           static_cast<Sum<T>>(second[index * second_stride]);
  };
  Sum<T> even = 0;
  Sum<T> odd = 0;
  int64_t index = 0;
  for (; index + 4 <= count; index += 4) {
    even += term(index) + term(index + 2);
    odd += term(index + 1) + term(index + 3);
  }
  for (; index < count; ++index) even += term(index);
  return even + odd;
}

// sums += factor * row. The compiler vectorises the groups, since their length is fixed.
template <typename T>
void add_scaled(Sum<T>* __restrict sums, Sum<T> factor, const T* __restrict row, int64_t count) {
  constexpr int group = 4;
  int64_t index = 0;
  for (; index + group <= count; index += group) {
    for (int lane = 0; lane < group; ++lane)
      sums[index + lane] += factor * static_cast<Sum<T>>(row[index + lane]);
  }
  for (; index < count; ++index) sums[index] += factor * static_cast<Sum<T>>(row[index]);
}

// Whether `value` replaces `best` in a search for the largest or the smallest. NaN beats every number.
template <typename T>
bool beats(T value, T best, bool largest) {
  if (std::isnan(value)) return !std::isnan(best);
  return largest ? value > best : value < best;
}

// Steps through a shape in row-major order, and starts again after the last position.
class Walk {
 public:
  // `strides` turn the position into an offset.
  Walk(Shape shape, Shape strides)
      : shape_(std::move(shape)), strides_(std::move(strides)), position_(shape_.size()) {}
  explicit Walk(const Shape& shape) : Walk(shape, strides_of(shape)) {}
  // Walks over `to`, with offsets into a tensor of shape `from` that broadcasts to it.
  static Walk broadcasting(std::span<const int64_t> from, const Shape& to);

  const Shape& position() const { return position_; }
  int64_t offset() const { return offset_; }
  void next() {
    for (size_t axis = shape_.size(); axis-- > 0;) {
      offset_ += strides_[axis];
      if (++position_[axis] < shape_[axis]) return;
      offset_ -= position_[axis] * strides_[axis];
      position_[axis] = 0;
    }
  }

 private:
  Shape shape_;
  Shape strides_;
  Shape position_;
  int64_t offset_ = 0;
};

// A tensor as `count` lines along one axis, whose `length` elements lie `stride` apart.
struct Lines {
  Lines(std::span<const int64_t> shape, int64_t axis);
  int64_t offset(int64_t line, int64_t index) const {
    return (((line / stride * length) + index) * stride) + (line % stride);
  }

  int64_t count;
  int64_t length;
  int64_t stride;
};

}  // namespace graphmill
