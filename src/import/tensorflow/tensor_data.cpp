#include "import/tensorflow/tensor_data.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "import/tensorflow/model.h"
#include "io/tensor_bytes.h"
#include "tensorflow_schema.pb.h"

namespace graphmill::tensorflow {
namespace {

// One listed value can stand for any number of elements, so the file's size is no bound.
constexpr size_t max_listed_bytes = size_t{4} << 30;

void check_list(const Shape& shape, int64_t listed, size_t element_bytes) {
  const int64_t count = element_count(shape);
  if (listed > count)
    fail(ErrorKind::bad_model, "the shape {} has {} elements, but {} are listed", to_string(shape), count,
         listed);
  if (count > max_listed_bytes / element_bytes)
    fail(ErrorKind::limit, "a constant of shape {} would take more than 4 GiB", to_string(shape));
}

// A short list repeats its last element, and an empty one stands for zeros.
Tensor from_list(ElementType type, const Shape& shape, ElementType listed_type, const void* values,
                 int64_t listed) {
  const size_t width = size_of(type);
  check_list(shape, listed, width);
  Tensor tensor = Tensor::uninitialised(type, shape);
  char* const bytes = tensor.as<char>();
  const size_t total = tensor.bytes();
  if (listed == 0) {
    std::memset(bytes, 0, total);
    return tensor;
  }
  convert_elements(listed_type, values, type, bytes, listed);
  const size_t last = (listed - 1) * width;
  for (size_t filled = last + width; filled < total; filled += filled - last)
    std::memcpy(bytes + filled, bytes + last, std::min(filled - last, total - filled));
  return tensor;
}

Tensor from_string_list(const Shape& shape, const schema::Tensor& message) {
  std::vector<std::string> strings(message.string_val().begin(), message.string_val().end());
  const std::string last = strings.empty() ? "" : strings.back();
  const bool is_short = std::ssize(strings) < element_count(shape);
  check_list(shape, std::ssize(strings), sizeof(std::string) + (is_short ? last.size() : 0));
  strings.resize(element_count(shape), last);
  return Tensor::from_strings(shape, std::move(strings));
}

Tensor from_lists(ElementType type, const Shape& shape, const schema::Tensor& message) {
  using enum ElementType;
  const auto from = [&](ElementType listed_type, const auto& values) {
    return from_list(type, shape, listed_type, values.data(), values.size());
  };
  switch (type) {
    case boolean:
      return from(boolean, message.bool_val());
    case int64:
      return from(int64, message.int64_val());
    case uint32:
      return from(uint32, message.uint32_val());
    case uint64:
      return from(uint64, message.uint64_val());
    case float32:
      return from(float32, message.float_val());
    case float64:
      return from(float64, message.double_val());
    case float16:
    case bfloat16: {
      Tensor bits = from_list(uint16, shape, int32, message.half_val().data(), message.half_val_size());
      bits.type = type;
      return bits;
    }
    case complex64:
      if (message.scomplex_val_size() % 2 != 0) fail(ErrorKind::bad_model, "a complex number lacks a part");
      return from_list(type, shape, type, message.scomplex_val().data(), message.scomplex_val_size() / 2);
    case string:
      return from_string_list(shape, message);
    default:
      return from(int32, message.int_val());
  }
}

}  // namespace

Tensor decode_tensor(const std::shared_ptr<const schema::Tensor>& message) {
  const ElementType type = element_type_of(message->dtype());
  if (type == ElementType::handle)
    fail(ErrorKind::unsupported, "constant resources and variants are not supported");
  Shape shape;
  for (const auto& dim : message->tensor_shape().dim()) shape.push_back(dim.size());
  std::string_view content = message->tensor_content();
  if (content.empty()) return from_lists(type, shape, *message);
  if (type != ElementType::string) return tensor_over(type, shape, content, message);
  const std::vector<std::uint64_t> lengths = take_string_lengths(content, element_count(shape));
  return split_strings(shape, lengths, content);
}

}  // namespace graphmill::tensorflow
