// Dense row-major arrays: TensorView points at elements, Tensor also keeps them alive.
#pragma once

#include <absl/container/inlined_vector.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/element_type.h"

namespace graphmill {

// Sizes, strides or indices, one for each axis. Up to rank 8 it needs no heap.
using Shape = absl::InlinedVector<int64_t, 8>;

// Fails on a negative size, and on more than 2^48 elements.
int64_t element_count(std::span<const int64_t> shape);
// Row-major strides, in elements.
Shape strides_of(std::span<const int64_t> shape);
// "[1, 3, 224, 224]".
std::string to_string(std::span<const int64_t> shape);

constexpr size_t buffer_alignment = 64;
constexpr size_t align_up(size_t bytes) {
  return (bytes + buffer_alignment - 1) / buffer_alignment * buffer_alignment;
}
// Uninitialised memory at buffer_alignment. Large blocks get huge pages where the system offers them.
std::shared_ptr<void> allocate_bytes(size_t bytes);

// `data` is aligned to the element size only, and nothing may be read beyond the last element.
struct TensorView {
  ElementType type = ElementType::float32;
  Shape shape;
  void* data = nullptr;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return element_count(shape); }
  size_t bytes() const { return size() * size_of(type); }
  template <typename T>
  T* as() const {
    return static_cast<T*>(data);
  }

  // One element of any type, converted.
  double double_at(int64_t index) const;
  int64_t integer_at(int64_t index) const;
  std::string_view string_at(int64_t index) const;
};

// Copies share their elements. Only the code that made a tensor writes to it.
struct Tensor : TensorView {
  std::shared_ptr<const void> owner;

  static Tensor uninitialised(ElementType type, const Shape& shape);
  // Copies the bytes of strings too.
  static Tensor copy_of(const TensorView& view);
  // The values are converted to `type`.
  static Tensor from_integers(ElementType type, const Shape& shape, const std::vector<int64_t>& values);
  static Tensor from_doubles(ElementType type, const Shape& shape, const std::vector<double>& values);
  static Tensor from_strings(const Shape& shape, std::vector<std::string> values);

  Tensor converted(ElementType to) const;
  Tensor reshaped(const Shape& to) const;
};

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

// Same type, shape and bits.
bool identical(const TensorView& first, const TensorView& second);

}  // namespace graphmill
