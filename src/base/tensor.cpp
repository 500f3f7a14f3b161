#include "base/tensor.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include <tuple>
#include "base/error.h"
#include "base/run_budget.h"

namespace graphmill {
namespace {

constexpr int64_t max_elements = int64_t{1} << 48;

Tensor from_elements(ElementType type, const Shape& shape, ElementType from, const void* values,
                     size_t count) {
  Tensor tensor = Tensor::uninitialised(type, shape);
  GRAPHMILL_ASSERT(tensor.size() == static_cast<int64_t>(count));
  convert_elements(from, values, type, tensor.data, tensor.size());
  return tensor;
}

constexpr size_t bytes_of_string = sizeof(std::string) + sizeof(StringElement);

std::vector<std::string> strings_of(const TensorView& view) {
  // Many elements may point to one long string, so the limit is asked before any is copied.
  const int64_t count = view.size();
  size_t bytes = 0;
  for (int64_t index = 0; index < count; ++index) bytes += bytes_of_string + view.string_at(index).size();
  const MemoryCharge charge(bytes);
  std::vector<std::string> strings(count);
  for (size_t index = 0; index < strings.size(); ++index) strings[index] = view.string_at(index);
  return strings;
}

}  // namespace

int64_t element_count(std::span<const int64_t> shape) {
  // An empty axis does not excuse the others: strides and loops are still made from them.
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail(ErrorKind::bad_model, "the shape {} has a negative size", to_string(shape));
    empty = empty || size == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) || count > max_elements) {
      fail(ErrorKind::limit, "the shape {} has more than 2^48 elements", to_string(shape));
    }
  }
  return empty ? 0 : count;
}

Shape strides_of(std::span<const int64_t> shape) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

std::string to_string(std::span<const int64_t> shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

double TensorView::double_at(int64_t index) const {
  double value = 0;
  convert_elements(type, as<std::byte>() + (index * size_of(type)), ElementType::float64, &value, 1);
  return value;
}

int64_t TensorView::integer_at(int64_t index) const {
  if (type == ElementType::int64) return as<int64_t>()[index];
  int64_t value = 0;
  convert_elements(type, as<std::byte>() + (index * size_of(type)), ElementType::int64, &value, 1);
  return value;
}

std::string_view TensorView::string_at(int64_t index) const {
  GRAPHMILL_ASSERT(type == ElementType::string);
  const StringElement element = as<StringElement>()[index];
  return element != nullptr ? std::string_view(*element) : std::string_view();
}

Tensor Tensor::uninitialised(ElementType type, const Shape& shape) {
  const std::shared_ptr<void> memory = allocate_bytes(element_count(shape) * size_of(type));
  return {{type, shape, memory.get()}, memory};
}

Tensor Tensor::from_strings(const Shape& shape, std::vector<std::string> values) {
  GRAPHMILL_ASSERT(element_count(shape) == std::ssize(values));
  size_t bytes = 0;
  for (const std::string& text : values) bytes += bytes_of_string + text.size();
  using Storage = std::tuple<MemoryCharge, std::vector<std::string>, std::vector<StringElement>>;
  const auto storage = std::make_shared<Storage>(bytes, 0, 0);
  auto& [charge, strings, elements] = *storage;
  strings = std::move(values);
  // Room for one more keeps `data` from being null, which would mean that there is no value.
  elements.reserve(strings.size() + 1);
  for (const std::string& text : strings) elements.push_back(&text);
  return {{ElementType::string, shape, static_cast<void*>(elements.data())}, storage};
}

Tensor Tensor::copy_of(const TensorView& view) {
  if (view.type == ElementType::string) return from_strings(view.shape, strings_of(view));
  return from_elements(view.type, view.shape, view.type, view.data, view.size());
}

Tensor Tensor::from_integers(ElementType type, const Shape& shape, const std::vector<int64_t>& values) {
  return from_elements(type, shape, ElementType::int64, values.data(), values.size());
}

Tensor Tensor::from_doubles(ElementType type, const Shape& shape, const std::vector<double>& values) {
  return from_elements(type, shape, ElementType::float64, values.data(), values.size());
}

Tensor Tensor::converted(ElementType to) const {
  return to == type ? *this : from_elements(to, shape, type, data, size());
}

Tensor Tensor::reshaped(const Shape& to) const {
  GRAPHMILL_ASSERT(element_count(to) == size());
  return {{type, to, data}, owner};
}

bool identical(const TensorView& first, const TensorView& second) {
  if (first.type == ElementType::string && second.type == ElementType::string) {
    return first.shape == second.shape && strings_of(first) == strings_of(second);
  }
  return first.type == second.type && first.shape == second.shape &&
         (first.data == second.data || first.size() == 0 ||
          std::memcmp(first.data, second.data, first.bytes()) == 0);
}

}  // namespace graphmill
