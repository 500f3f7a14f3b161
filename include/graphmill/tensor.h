// The tensors and errors of the C++ interface. Include <graphmill/graphmill.h>.
#pragma once

#include <graphmill/c_api.h>

#include <complex>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace graphmill {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(graphmill_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  graphmill_status status() const { return status_; }

 private:
  graphmill_status status_;
};

using Shape = std::vector<std::int64_t>;

template <typename T>
constexpr graphmill_type type_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return GRAPHMILL_BOOL;
  } else if constexpr (std::is_integral_v<T>) {
    constexpr int width = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
    return static_cast<graphmill_type>((std::is_signed_v<T> ? GRAPHMILL_INT8 : GRAPHMILL_UINT8) + width);
  } else if constexpr (std::is_same_v<T, float>) {
    return GRAPHMILL_FLOAT32;
  } else if constexpr (std::is_same_v<T, double>) {
    return GRAPHMILL_FLOAT64;
  } else if constexpr (std::is_same_v<T, std::complex<float>>) {
    return GRAPHMILL_COMPLEX64;
  } else {
    static_assert(std::is_same_v<T, graphmill_string>, "this is no element type");
    return GRAPHMILL_STRING;
  }
}

// A dense row-major array. Copies share their elements.
class Tensor {
 public:
  // Points at the caller's elements, which `owner` may keep alive.
  Tensor(graphmill_type type, Shape shape, const void* data, std::shared_ptr<const void> owner = nullptr)
      : type_(type), shape_(std::move(shape)), data_(data), owner_(std::move(owner)) {}
  template <typename T>
  static Tensor view(const T* data, Shape shape) {
    return {type_of<T>(), std::move(shape), data};
  }

  // These own their elements. The shape's default is that of a vector.
  // NOLINTBEGIN(google-explicit-constructor): an attribute reads best as {"axis", 1}.
  template <typename T>
  Tensor(std::vector<T> values, const std::optional<Shape>& shape = std::nullopt)
      : shape_(shape.value_or(Shape{static_cast<std::int64_t>(values.size())})) {
    if (size() != static_cast<std::int64_t>(values.size()))
      throw Error(GRAPHMILL_BAD_INPUT, "the number of values does not suit the shape");
    own(std::move(values));
  }
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  Tensor(T scalar) : Tensor(std::vector<T>{scalar}, Shape{}) {}
  Tensor(const std::string& text) : Tensor(std::vector<std::string>{text}, Shape{}) {}
  Tensor(const char* text) : Tensor(std::string(text)) {}
  // NOLINTEND(google-explicit-constructor)

  graphmill_type type() const { return type_; }
  const Shape& shape() const { return shape_; }
  std::int64_t size() const {
    std::int64_t count = 1;
    for (const std::int64_t extent : shape_) count *= extent;
    return count;
  }
  const void* bytes() const { return data_; }

  // Both throw unless T is the element type. For strings, `values` takes std::string.
  template <typename T>
  const T* data() const {
    if (type_of<T>() != type_) throw Error(GRAPHMILL_BAD_INPUT, "the tensor has another element type");
    return static_cast<const T*>(data_);
  }
  template <typename T>
  std::vector<T> values() const {
    if constexpr (std::is_same_v<T, std::string>) {
      std::vector<T> strings;
      for (const graphmill_string& text : values<graphmill_string>())
        strings.emplace_back(text.bytes, text.size);
      return strings;
    } else {
      return std::vector<T>(data<T>(), data<T>() + size());
    }
  }

 private:
  template <typename T>
  void own(std::vector<T> values) {
    const auto kept = std::make_shared<std::vector<T>>(std::move(values));
    type_ = type_of<T>();
    data_ = kept->data();
    owner_ = kept;
  }
  void own(std::vector<bool>&& values) {
    own(std::vector<std::uint8_t>(values.begin(), values.end()));
    type_ = GRAPHMILL_BOOL;
  }
  void own(std::vector<std::string> values) {
    const auto kept = std::make_shared<std::pair<std::vector<std::string>, std::vector<graphmill_string>>>();
    kept->first = std::move(values);
    for (const std::string& text : kept->first) kept->second.push_back({text.data(), text.size()});
    type_ = GRAPHMILL_STRING;
    data_ = kept->second.data();
    owner_ = kept;
  }

  graphmill_type type_ = GRAPHMILL_FLOAT32;
  Shape shape_;
  const void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

using Tensors = std::map<std::string, Tensor>;

// What is known of a tensor before a run.
struct Description {
  std::string name;
  graphmill_type type = GRAPHMILL_FLOAT32;
  // Unset for an unknown rank. An unknown size is -1.
  std::optional<Shape> shape = std::nullopt;
  // Empty, or a name or "" for each size. Sizes of one name are equal.
  std::vector<std::string> symbols = {};
};

// Not part of the interface.
namespace detail {

inline void check(graphmill_status status) {
  if (status != GRAPHMILL_OK) throw Error(status, graphmill_last_error());
}

inline graphmill_tensor view_of(const char* name, const Tensor& tensor) {
  return {name,
          tensor.type(),
          static_cast<std::int32_t>(tensor.shape().size()),
          tensor.shape().data(),
          const_cast<void*>(tensor.bytes()),
          nullptr};
}

inline std::vector<graphmill_tensor> views_of(const Tensors& tensors) {
  std::vector<graphmill_tensor> views;
  views.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) views.push_back(view_of(name.c_str(), tensor));
  return views;
}

template <typename Use>
void with_view_of(const Description& description, const Use& use) {
  const Shape sizes = description.shape.value_or(Shape{});
  std::vector<const char*> symbols;
  symbols.reserve(sizes.size());
  for (const std::string& symbol : description.symbols) symbols.push_back(symbol.c_str());
  symbols.resize(sizes.size(), "");
  const std::int32_t rank = description.shape ? static_cast<std::int32_t>(sizes.size()) : -1;
  use(graphmill_tensor{description.name.c_str(), description.type, rank, sizes.data(), nullptr,
                       symbols.data()});
}

inline Tensor tensor_at(const graphmill_tensor& view, std::shared_ptr<const void> owner = nullptr) {
  return {view.type, Shape(view.shape, view.shape + view.rank), view.data, std::move(owner)};
}

inline Tensors tensors_in(const graphmill_list* list, const std::shared_ptr<const void>& owner = nullptr) {
  Tensors tensors;
  for (size_t index = 0; const graphmill_tensor* view = graphmill_list_at(list, index); ++index)
    tensors.emplace(view->name, tensor_at(*view, owner));
  return tensors;
}

inline std::shared_ptr<graphmill_list> own(graphmill_list* list) {
  return {list, graphmill_list_free};
}

inline Tensors take_tensors(graphmill_list* list) {
  return tensors_in(list, own(list));
}

inline std::vector<Description> descriptions_in(const graphmill_list* list) {
  std::vector<Description> descriptions;
  for (size_t index = 0; const graphmill_tensor* view = graphmill_list_at(list, index); ++index) {
    Description& description = descriptions.emplace_back(Description{view->name, view->type});
    if (view->rank < 0) continue;
    description.shape.emplace(view->shape, view->shape + view->rank);
    description.symbols.assign(view->symbols, view->symbols + view->rank);
  }
  return descriptions;
}

}  // namespace detail
}  // namespace v1
}  // namespace graphmill
