#include "io/npy_format.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "base/error.h"

namespace graphmill {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";
constexpr size_t version_bytes = 2;
// NumPy's own limit.
constexpr size_t most_axes = 64;

struct Header {
  ElementType type = ElementType::float32;
  bool is_big_endian = false;
  bool is_column_major = false;
  Shape shape;
};

// "f4" for float32.
std::string type_code(ElementType type) {
  char kind = 'b';
  if (is_float(type)) kind = 'f';
  if (is_signed_integer(type)) kind = 'i';
  if (is_unsigned_integer(type)) kind = 'u';
  return fmt::format("{}{}", kind, size_of(type));
}

[[noreturn]] void refuse_elements(std::string_view what) {
  fail(ErrorKind::unsupported, "the array holds {}; expected booleans, integers or floats of up to 64 bits",
       what);
}

ElementType type_with_code(std::string_view code) {
  using enum ElementType;
  for (const ElementType type :
       {boolean, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float16, float32, float64}) {
    if (code == type_code(type)) return type;
  }
  if (code.starts_with('O')) refuse_elements("Python objects");
  if (code.starts_with('U') || code.starts_with('S')) refuse_elements("strings");
  if (code.starts_with('c')) refuse_elements("complex numbers");
  refuse_elements(fmt::format("elements of type '{}'", code));
}

// Reads a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    Header header;
    bool has_type = false;
    bool has_order = false;
    bool has_shape = false;
    expect("{");
    parse_items("}", [&] {
      const std::string_view key = parse_string();
      expect(":");
      if (key == "descr") {
        parse_type(header);
        has_type = true;
      } else if (key == "fortran_order") {
        header.is_column_major = accept("True");
        if (!header.is_column_major) expect("False");
        has_order = true;
      } else {
        require(key == "shape");
        header.shape = parse_shape();
        has_shape = true;
      }
    });
    require(has_type && has_order && has_shape);
    return header;
  }

 private:
  static void require(bool condition) {
    if (!condition) fail(ErrorKind::bad_input, "the array's header is damaged");
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) { require(accept(token)); }

  template <typename ParseItem>
  void parse_items(std::string_view closer, const ParseItem& parse_item) {
    while (!accept(closer)) {
      parse_item();
      if (accept(closer)) return;
      expect(",");
    }
  }

  std::string_view parse_string() {
    const char quote = accept("\"") ? '"' : '\'';
    if (quote == '\'') expect("'");
    const size_t end = rest_.find(quote);
    require(end != std::string_view::npos);
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  void parse_type(Header& header) {
    if (accept("[")) refuse_elements("records with named fields");
    std::string_view code = parse_string();
    header.is_big_endian = code.starts_with('>');
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    header.type = type_with_code(code);
  }

  Shape parse_shape() {
    Shape shape;
    expect("(");
    parse_items(")", [&] {
      int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      require(error == std::errc() && size >= 0 && shape.size() < most_axes);
      rest_.remove_prefix(end - rest_.data());
      // Python 2 marked long integers.
      accept("L");
      shape.push_back(size);
    });
    return shape;
  }

  std::string_view rest_;
};

// Removes the first `count` bytes, and returns them.
std::string_view take(std::string_view& bytes, size_t count, std::string_view what) {
  if (bytes.size() < count) {
    fail(ErrorKind::bad_input, "the file is cut off: expected {} bytes of {}, found {}", count, what,
         bytes.size());
  }
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

Header take_header(std::string_view& bytes) {
  if (bytes.empty()) fail(ErrorKind::bad_input, "the file is empty");
  if (!bytes.starts_with(magic)) fail(ErrorKind::bad_input, "not a .npy file, as numpy.save writes them");
  bytes.remove_prefix(magic.size());
  const int version = static_cast<unsigned char>(take(bytes, version_bytes, "header")[0]);
  if (version < 1 || version > 3) {
    fail(ErrorKind::unsupported, "the .npy format has version {}; expected 1, 2 or 3", version);
  }
  const std::string_view length_field = take(bytes, version == 1 ? 2 : 4, "header");
  std::uint32_t length = 0;
  std::memcpy(&length, length_field.data(), length_field.size());
  return HeaderParser(take(bytes, length, "header")).parse();
}

void copy_from_column_major(std::string_view elements, const TensorView& tensor) {
  const size_t width = size_of(tensor.type);
  const Shape strides = strides_of(tensor.shape);
  Shape position(tensor.rank(), 0);
  int64_t target = 0;
  for (size_t source = 0; source < elements.size(); source += width) {
    std::memcpy(tensor.as<char>() + (target * width), elements.data() + source, width);
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      target += strides[axis];
      if (++position[axis] < tensor.shape[axis]) break;
      target -= position[axis] * strides[axis];
      position[axis] = 0;
    }
  }
}

}  // namespace

Tensor decode_npy(std::string_view bytes) {
  const Header header = take_header(bytes);
  const size_t width = size_of(header.type);
  const std::string_view elements =
      take(bytes, element_count(header.shape) * width,
           fmt::format("elements for {}{}", name_of(header.type), to_string(header.shape)));

  Tensor tensor = Tensor::uninitialised(header.type, header.shape);
  const std::span<char> target(tensor.as<char>(), elements.size());
  if (header.is_column_major) {
    copy_from_column_major(elements, tensor);
  } else {
    std::ranges::copy(elements, target.begin());
  }
  if (header.is_big_endian) {
    for (size_t at = 0; at < target.size(); at += width) std::ranges::reverse(target.subspan(at, width));
  }
  if (header.type == ElementType::boolean) {
    for (char& element : target) element = element != 0 ? 1 : 0;
  }
  return tensor;
}

std::string encode_npy(const Tensor& tensor) {
  if (tensor.shape.size() > most_axes) {
    fail(ErrorKind::limit, "the rank is {}, but NumPy allows at most {}", tensor.rank(), most_axes);
  }
  const Tensor stored =
      tensor.type == ElementType::bfloat16 ? tensor.converted(ElementType::float32) : tensor;
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': (",
                                   size_of(stored.type) == 1 ? '|' : '<', type_code(stored.type));
  for (const int64_t size : stored.shape) header += fmt::format("{}, ", size);
  header += ")}";

  // Version 1.0: a 16-bit length, then the header, padded so that the elements start on a 64-byte boundary.
  const size_t prefix_bytes = magic.size() + version_bytes + sizeof(std::uint16_t);
  header.resize(align_up(prefix_bytes + header.size() + 1) - prefix_bytes, ' ');
  header.back() = '\n';
  std::string bytes(magic);
  bytes += {1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  bytes += header;
  bytes += std::string_view(stored.as<char>(), stored.bytes());
  return bytes;
}

}  // namespace graphmill
