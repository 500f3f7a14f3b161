#include "io/tensor_bytes.h"

#include <algorithm>

#include "base/error.h"

namespace graphmill {
namespace {

[[noreturn]] void fail_on_strings() {
  fail(ErrorKind::bad_model, "the strings' lengths do not match their bytes");
}

}  // namespace

std::optional<std::uint64_t> take_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7Fu} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

Tensor tensor_over(ElementType type, const Shape& shape, std::string_view bytes,
                   std::shared_ptr<const void> owner) {
  const TensorView view{type, shape, const_cast<char*>(bytes.data())};
  if (view.bytes() != bytes.size()) {
    fail(ErrorKind::bad_model, "{}{} needs {} bytes, but there are {}", name_of(type), to_string(shape),
         view.bytes(), bytes.size());
  }
  if (type == ElementType::boolean) return Tensor{{ElementType::uint8, shape, view.data}}.converted(type);
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(view.data) % size_of(type) == 0;
  if (is_aligned && !bytes.empty()) return {view, std::move(owner)};
  Tensor copy = Tensor::uninitialised(type, shape);
  std::ranges::copy(bytes, copy.as<char>());
  return copy;
}

std::vector<std::uint64_t> take_string_lengths(std::string_view& bytes, int64_t count) {
  if (count > std::ssize(bytes)) fail_on_strings();
  std::vector<std::uint64_t> lengths(count);
  for (std::uint64_t& length : lengths) {
    const std::optional<std::uint64_t> taken = take_varint(bytes);
    if (!taken) fail_on_strings();
    length = *taken;
  }
  return lengths;
}

Tensor split_strings(const Shape& shape, std::span<const std::uint64_t> lengths, std::string_view bytes) {
  std::vector<std::string> strings;
  for (const std::uint64_t length : lengths) {
    if (length > bytes.size()) fail_on_strings();
    strings.emplace_back(bytes.substr(0, length));
    bytes.remove_prefix(length);
  }
  if (!bytes.empty()) fail_on_strings();
  return Tensor::from_strings(shape, std::move(strings));
}

}  // namespace graphmill
