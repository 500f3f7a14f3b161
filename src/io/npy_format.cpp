#include "io/npy_format.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "base/error.h"
#include "base/utf8.h"

namespace graphmill {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";
constexpr size_t version_bytes = 2;
// NumPy's own limit.
constexpr size_t max_axes = 64;

struct Header {
  ElementType type = ElementType::float32;
  // Of one element, and of the numbers or characters within it that have a byte order.
  size_t width = 0;
  size_t unit = 0;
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
  if (type == ElementType::complex64) kind = 'c';
  return fmt::format("{}{}", kind, size_of(type));
}

[[noreturn]] void refuse_elements(std::string_view what) {
  fail(ErrorKind::unsupported, "the array holds {}; expected strings, booleans or numbers of up to 64 bits",
       what);
}

ElementType type_with_code(std::string_view code) {
  using enum ElementType;
  for (const ElementType type : {boolean, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float16,
                                 float32, float64, complex64}) {
    if (code == type_code(type)) return type;
  }
  if (code.starts_with('O')) refuse_elements("Python objects");
  if (code.starts_with('c')) refuse_elements("complex numbers of more than 64 bits");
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
    if (code.starts_with('S') || code.starts_with('U')) {
      std::uint32_t length = 0;
      const auto [end, error] = std::from_chars(code.begin() + 1, code.end(), length);
      require(error == std::errc() && end == code.end() && length > 0);
      header.type = ElementType::string;
      header.unit = code.starts_with('U') ? sizeof(char32_t) : 1;
      header.width = header.unit * length;
    } else {
      header.type = type_with_code(code);
      header.width = size_of(header.type);
      header.unit = header.type == ElementType::complex64 ? sizeof(float) : header.width;
    }
  }

  Shape parse_shape() {
    Shape shape;
    expect("(");
    parse_items(")", [&] {
      int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      require(error == std::errc() && size >= 0 && shape.size() < max_axes);
      rest_.remove_prefix(end - rest_.data());
      // Python 2 marked long integers.
      accept("L");
      shape.push_back(size);
    });
    return shape;
  }

  std::string_view rest_;
};

struct Input {
  size_t left;
  ReadBytes read;

  // Counts the bytes as read.
  void claim(size_t count, std::string_view what) {
    if (left < count)
      fail(ErrorKind::bad_input, "the file is cut off: expected {} bytes of {}, found {}", count, what, left);
    left -= count;
  }

  std::string take_header_part(size_t count) {
    claim(count, "header");
    std::string bytes(count, '\0');
    read(bytes);
    return bytes;
  }
};

Header take_header(Input& input) {
  if (input.left == 0) fail(ErrorKind::bad_input, "the file is empty");
  if (input.left < magic.size() || input.take_header_part(magic.size()) != magic)
    fail(ErrorKind::bad_input, "not a .npy file, as numpy.save writes them");
  const int version = static_cast<unsigned char>(input.take_header_part(version_bytes)[0]);
  if (version < 1 || version > 3) {
    fail(ErrorKind::unsupported, "the .npy format has version {}; expected 1, 2 or 3", version);
  }
  const std::string length_field = input.take_header_part(version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  std::memcpy(&length, length_field.data(), length_field.size());
  return HeaderParser(input.take_header_part(length)).parse();
}

void read_elements(const Header& header, ReadBytes read, std::span<char> target) {
  read(target);
  if (!header.is_big_endian) return;
  for (size_t at = 0; at < target.size(); at += header.unit)
    std::ranges::reverse(target.subspan(at, header.unit));
}

// Calls take(row-major index, bytes) for each element, in the order of the file.
template <typename Take>
void for_each_element(const Header& header, ReadBytes read, const Take& take) {
  constexpr size_t block_bytes = size_t{1} << 16;
  const int64_t count = element_count(header.shape);
  const int64_t per_block = std::min<int64_t>(count, (block_bytes / header.width) + 1);
  const std::shared_ptr<void> memory = allocate_bytes(per_block * header.width);
  char* const block = static_cast<char*>(memory.get());
  const Shape sizes = header.is_column_major ? header.shape : Shape{count};
  const Shape strides = strides_of(sizes);
  Shape position(sizes.size(), 0);
  int64_t index = 0;
  for (int64_t done = 0; done < count; done += per_block) {
    const size_t bytes = std::min(per_block, count - done) * header.width;
    read_elements(header, read, {block, bytes});
    for (size_t at = 0; at < bytes; at += header.width) {
      take(index, block + at);
      for (size_t axis = 0; axis < position.size(); ++axis) {
        index += strides[axis];
        if (++position[axis] < sizes[axis]) break;
        index -= position[axis] * strides[axis];
        position[axis] = 0;
      }
    }
  }
}

// NumPy pads strings with zeros. Its Unicode strings become UTF-8.
Tensor decode_strings(const Header& header, ReadBytes read) {
  std::vector<std::string> strings(element_count(header.shape));
  std::string text;
  for_each_element(header, read, [&](int64_t index, const char* element) {
    text.clear();
    if (header.unit == 1) {
      text.assign(element, header.width);
    } else {
      for (const char32_t character :
           std::span(reinterpret_cast<const char32_t*>(element), header.width / header.unit))
        append_utf8(character, text);
    }
    strings[index] = text.substr(0, text.find_last_not_of('\0') + 1);
  });
  return Tensor::from_strings(header.shape, std::move(strings));
}

// Returns NumPy's name for the type, and the elements.
std::pair<std::string, Tensor> stored_form(const Tensor& tensor) {
  if (tensor.type == ElementType::bfloat16) return stored_form(tensor.converted(ElementType::float32));
  if (tensor.type == ElementType::handle) fail(ErrorKind::bad_input, "a handle has no value to save");
  if (tensor.type != ElementType::string)
    return {(size_of(tensor.type) == 1 ? '|' : '<') + type_code(tensor.type), tensor};
  const int64_t count = tensor.size();
  int64_t width = 1;
  for (int64_t index = 0; index < count; ++index)
    width = std::max(width, std::ssize(tensor.string_at(index)));
  const Tensor padded = Tensor::uninitialised(ElementType::uint8, {count, width});
  std::memset(padded.data, 0, padded.bytes());
  for (int64_t index = 0; index < count; ++index)
    std::ranges::copy(tensor.string_at(index), padded.as<char>() + (index * width));
  return {fmt::format("|S{}", width), padded};
}

}  // namespace

Tensor decode_npy(size_t size, ReadBytes read) {
  Input input{size, read};
  const Header header = take_header(input);
  input.claim(element_count(Shape{element_count(header.shape), static_cast<int64_t>(header.width)}),
              fmt::format("elements for {}{}", name_of(header.type), to_string(header.shape)));
  if (header.type == ElementType::string) return decode_strings(header, read);

  Tensor tensor = Tensor::uninitialised(header.type, header.shape);
  const std::span<char> target(tensor.as<char>(), tensor.bytes());
  if (header.is_column_major) {
    for_each_element(header, read, [&](int64_t index, const char* element) {
      std::memcpy(&target[index * header.width], element, header.width);
    });
  } else {
    read_elements(header, read, target);
  }
  if (header.type == ElementType::boolean) {
    for (char& element : target) element = element != 0 ? 1 : 0;
  }
  return tensor;
}

Tensor decode_npy(std::string_view bytes) {
  return decode_npy(bytes.size(), [&](std::span<char> target) {
    bytes.remove_prefix(bytes.copy(target.data(), target.size()));
  });
}

EncodedArray encode_npy_parts(const Tensor& tensor) {
  if (tensor.shape.size() > max_axes) {
    fail(ErrorKind::limit, "the rank is {}, but NumPy allows at most {}", tensor.rank(), max_axes);
  }
  const auto [code, stored] = stored_form(tensor);
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': (", code);
  for (const int64_t size : tensor.shape) header += fmt::format("{}, ", size);
  header += ")}";

  // Version 1.0: a 16-bit length, then the header, padded so that the elements start on a 64-byte boundary.
  const size_t prefix_bytes = magic.size() + version_bytes + sizeof(std::uint16_t);
  header.resize(align_up(prefix_bytes + header.size() + 1) - prefix_bytes, ' ');
  header.back() = '\n';
  std::string bytes(magic);
  bytes += {1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  return {bytes + header, stored};
}

std::string encode_npy(const Tensor& tensor) {
  auto [header, elements] = encode_npy_parts(tensor);
  return std::move(header.append(elements.as<char>(), elements.bytes()));
}

}  // namespace graphmill
