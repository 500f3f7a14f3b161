#include "import/onnx/tensor_data.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "base/files.h"
#include "import/onnx/data_types.h"
#include "onnx_schema.pb.h"

namespace graphmill::onnx {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "raw data is little-endian");

constexpr int external_location = 1;

// `expected` has no data.
void require_amount(const TensorView& expected, size_t needed, size_t found, std::string_view unit) {
  if (found == needed) return;
  fail(ErrorKind::bad_model, "{}{} needs {} {}, but has {}", name_of(expected.type),
       to_string(expected.shape), needed, unit, found);
}

// Weights are read and not mapped: few are aligned in the file, and a mapping would stay resident beside the
// packed copies for as long as one weight still used it.
Tensor read_range(const std::string& path, ByteRange range, const TensorView& expected) {
  require_amount(expected, expected.bytes(), range.length, "bytes");
  Tensor tensor = Tensor::uninitialised(expected.type, expected.shape);
  if (range.held != nullptr) {
    std::copy_n(range.held, range.length, tensor.as<char>());
    return tensor;
  }
  std::ifstream file(path, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(range.offset));
  file.read(tensor.as<char>(), static_cast<std::streamsize>(range.length));
  if (!file) fail(ErrorKind::io, "cannot read {} bytes at offset {}", range.length, range.offset);
  return tensor;
}

const std::string* find_entry(const schema::Tensor& message, std::string_view key) {
  for (const schema::Tensor::Entry& entry : message.external_data()) {
    if (entry.key() == key) return &entry.value();
  }
  return nullptr;
}

size_t size_entry(const schema::Tensor& message, std::string_view key, size_t fallback) {
  const std::string* text = find_entry(message, key);
  size_t size = fallback;
  if (text != nullptr && !absl::SimpleAtoi(*text, &size)) {
    fail(ErrorKind::bad_model, "the {} '{}' is not a number of bytes", key, *text);
  }
  return size;
}

bool lies_inside(const fs::path& file, const fs::path& folder) {
  return !folder.empty() &&
         std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
}

// A model must not read files that did not come with it. Links may still lead to the folder that the model
// itself is a link into, as they do in Hugging Face's cache.
fs::path locate_external(const std::string& model_path, const std::string& location) {
  if (model_path.empty())
    fail(ErrorKind::bad_input, "can be found only when the model is loaded by its path");
  std::error_code ignored;
  const fs::path model = fs::absolute(model_path, ignored);
  const fs::path folder = fs::canonical(model.parent_path(), ignored);
  // The first round drops "missing/.." by its text, and so may leave a link that it has not followed.
  fs::path file = fs::weakly_canonical(fs::weakly_canonical(folder / location, ignored), ignored);
  const bool is_inside =
      lies_inside(file, folder) || lies_inside(file, fs::canonical(model, ignored).parent_path());
  if (!is_inside) fail(ErrorKind::bad_model, "lies outside the model's folder");
  return file;
}

Tensor read_external(const schema::Tensor& message, const std::string& model_path,
                     const TensorView& expected) {
  const std::string* location = find_entry(message, "location");
  if (location == nullptr || location->find('\0') != std::string::npos) {
    fail(ErrorKind::bad_model, "its external data has no valid location");
  }
  try {
    const std::string path = locate_external(model_path, *location);
    const MappedFile file = map_file(path);
    const ByteRange range{size_entry(message, "offset", 0), size_entry(message, "length", expected.bytes())};
    if (range.offset > file.bytes.size() || range.length > file.bytes.size() - range.offset) {
      fail(ErrorKind::bad_model, "has {} bytes, but {} are needed from offset {}; it may be cut off",
           file.bytes.size(), range.length, range.offset);
    }
    return read_range(path, range, expected);
  } catch (Error& error) {
    error.add_context(fmt::format("external data '{}'", *location));
    throw;
  }
}

template <typename Field>
Tensor read_field(const Field& field, ElementType field_type, const TensorView& expected) {
  require_amount(expected, expected.size(), field.size(), "elements");
  Tensor tensor = Tensor::uninitialised(expected.type, expected.shape);
  convert_elements(field_type, field.data(), tensor.type, tensor.data, tensor.size());
  return tensor;
}

Tensor read_typed(const schema::Tensor& message, const TensorView& expected) {
  switch (expected.type) {
    case ElementType::float32:
      return read_field(message.float_data(), ElementType::float32, expected);
    case ElementType::float64:
      return read_field(message.double_data(), ElementType::float64, expected);
    case ElementType::int64:
      return read_field(message.int64_data(), ElementType::int64, expected);
    case ElementType::uint32:
    case ElementType::uint64:
      return read_field(message.uint64_data(), ElementType::uint64, expected);
    case ElementType::float16:
    case ElementType::bfloat16: {
      Tensor bits =
          read_field(message.int32_data(), ElementType::int32, {ElementType::uint16, expected.shape});
      bits.type = expected.type;
      return bits;
    }
    default:
      return read_field(message.int32_data(), ElementType::int32, expected);
  }
}

Tensor read_elements(const schema::Tensor& message, const std::string& model_path,
                     std::optional<ByteRange> raw_data, const TensorView& expected) {
  if (message.data_location() == external_location) return read_external(message, model_path, expected);
  if (raw_data && raw_data->length > 0) return read_range(model_path, *raw_data, expected);
  const std::string& raw = message.raw_data();
  if (raw.empty()) return read_typed(message, expected);
  require_amount(expected, expected.bytes(), raw.size(), "bytes");
  Tensor tensor = Tensor::uninitialised(expected.type, expected.shape);
  std::ranges::copy(raw, tensor.as<char>());
  return tensor;
}

Tensor read_strings(const schema::Tensor& message, const Shape& shape) {
  require_amount({ElementType::string, shape}, element_count(shape), message.string_data_size(), "elements");
  return Tensor::from_strings(shape, {message.string_data().begin(), message.string_data().end()});
}

// The first element has the lowest bits of a byte.
Tensor unpack(const Tensor& packed, int64_t data_type, const Shape& shape) {
  Tensor result = Tensor::uninitialised(holder_type_of(data_type), shape);
  const std::optional<SmallFloat> format = find_small_float(data_type);
  const int bits = narrow_bits(data_type);
  const int sign = is_signed_integer(result.type) ? 1 << (bits - 1) : 0;
  const auto* bytes = packed.as<const uint8_t>();
  for (int64_t index = 0, count = result.size(); index < count; ++index) {
    const int code = (bytes[index * bits / 8] >> (index * bits % 8)) & ((1 << bits) - 1);
    if (format) {
      result.as<float>()[index] = decode_small_float(*format, code);
    } else {
      result.as<int8_t>()[index] = static_cast<int8_t>((code ^ sign) - sign);
    }
  }
  return result;
}

Tensor read_tensor(const schema::Tensor& message, const std::string& model_path,
                   std::optional<ByteRange> raw_data) {
  const Shape shape(message.dims().begin(), message.dims().end());
  const ElementType element = holder_type_of(message.data_type());
  if (element == ElementType::string) return read_strings(message, shape);
  if (const int bits = narrow_bits(message.data_type()); bits > 0) {
    const TensorView packed{ElementType::uint8, {(element_count(shape) * bits + 7) / 8}};
    return unpack(read_elements(message, model_path, raw_data, packed), message.data_type(), shape);
  }
  Tensor tensor = read_elements(message, model_path, raw_data, {element, shape});
  if (element == ElementType::boolean) {
    // A file may hold any byte, and kernels rely on 0 and 1.
    convert_elements(ElementType::uint8, tensor.data, ElementType::boolean, tensor.data, tensor.size());
  }
  return tensor;
}

// The indices are flat ones, or a row of coordinates for each value.
Tensor make_dense(const Tensor& values, const Tensor& indices, const Shape& shape) {
  const Shape sizes = indices.rank() == 1 ? Shape{element_count(shape)} : shape;
  if (!is_integer(indices.type) || indices.size() != values.size() * std::ssize(sizes)) {
    fail(ErrorKind::bad_model, "has {} sparse values, but the indices are {}{}", values.size(),
         name_of(indices.type), to_string(indices.shape));
  }
  Tensor dense = Tensor::uninitialised(values.type, shape);
  std::fill_n(dense.as<char>(), dense.bytes(), 0);
  const size_t bytes = size_of(values.type);
  for (int64_t value = 0, next_index = 0; value < values.size(); ++value) {
    int64_t position = 0;
    for (const int64_t size : sizes) {
      const int64_t index = indices.integer_at(next_index++);
      if (index < 0 || index >= size)
        fail(ErrorKind::bad_model, "the sparse index {} is out of range", index);
      position = position * size + index;
    }
    std::copy_n(values.as<char>() + value * bytes, bytes, dense.as<char>() + position * bytes);
  }
  return dense.type == ElementType::string ? Tensor::copy_of(dense) : dense;
}

}  // namespace

StoredTensor store_tensor(schema::Tensor&& message, const std::string& model_path,
                          std::optional<ByteRange> raw_data) {
  StoredTensor stored{message.data_type(), {message.dims().begin(), message.dims().end()}};
  stored.read = [kept = std::make_shared<const schema::Tensor>(std::move(message)), model_path, raw_data] {
    return read_tensor(*kept, model_path, raw_data);
  };
  return stored;
}

StoredTensor store_sparse_tensor(schema::SparseTensor&& message, const std::string& model_path) {
  StoredTensor stored{message.values().data_type(), {message.dims().begin(), message.dims().end()}};
  stored.read = [kept = std::make_shared<const schema::SparseTensor>(std::move(message)),
                 shape = stored.shape, model_path] {
    return make_dense(read_tensor(kept->values(), model_path, std::nullopt),
                      read_tensor(kept->indices(), model_path, std::nullopt), shape);
  };
  return stored;
}

}  // namespace graphmill::onnx
