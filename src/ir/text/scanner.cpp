#include "ir/text/scanner.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "ir/spelling.h"

namespace graphmill {
namespace {

constexpr int deepest_nesting = 200;

}  // namespace

bool Scanner::at_end() {
  while (!rest_.empty() && absl::ascii_isspace(rest_.front())) rest_.remove_prefix(1);
  return rest_.empty() || rest_.front() == '#';
}

bool Scanner::next_is(char character) {
  return !at_end() && rest_.front() == character;
}

bool Scanner::accept(char character) {
  if (!next_is(character)) return false;
  rest_.remove_prefix(1);
  return true;
}

void Scanner::expect(char character) {
  if (!accept(character)) fail_expecting(fmt::format("'{}'", character));
}

void Scanner::fail_expecting(std::string_view what) {
  const std::string found =
      at_end() ? "the end of the line" : '"' + absl::CEscape(std::string(rest_.substr(0, 20))) + '"';
  fail(ErrorKind::bad_model, "expected {}, but found {}", what, found);
}

std::string_view Scanner::word() {
  if (at_end() || !is_word_character(rest_.front())) fail_expecting("a name");
  const std::string_view word(rest_.begin(), std::ranges::find_if_not(rest_, is_word_character));
  rest_.remove_prefix(word.size());
  return word;
}

std::string Scanner::string() {
  expect('"');
  size_t end = 0;
  while (end < rest_.size() && rest_[end] != '"') end += rest_[end] == '\\' ? 2 : 1;
  if (end >= rest_.size()) fail(ErrorKind::bad_model, "a string has no closing quote");
  std::string text;
  std::string complaint;
  if (!absl::CUnescape(std::string(rest_.substr(0, end)), &text, &complaint))
    fail(ErrorKind::bad_model, "{}", complaint);
  rest_.remove_prefix(end + 1);
  return text;
}

std::string Scanner::name() {
  return next_is('"') ? string() : std::string(word());
}

bool Scanner::boolean() {
  const std::string_view text = word();
  if (text != "true" && text != "false")
    fail(ErrorKind::bad_model, "expected true or false, but found '{}'", text);
  return text == "true";
}

template <typename Number>
Number Scanner::number(std::string_view what) {
  if (at_end()) fail_expecting(what);
  Number value{};
  const auto [end, problem] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
  if (problem != std::errc()) fail_expecting(what);
  rest_.remove_prefix(end - rest_.data());
  return value;
}

int64_t Scanner::integer() {
  return number<int64_t>("an int64");
}

float Scanner::real() {
  return number<float>("a float32");
}

Dim Scanner::factor(int depth) {
  if (depth > deepest_nesting) fail(ErrorKind::limit, "a size is nested more than {} deep", deepest_nesting);
  if (accept('?')) return Dim::unknown();
  if (at_end()) fail_expecting("a size");
  const size_t first_digit = rest_.front() == '-' ? 1 : 0;
  if (rest_.size() > first_digit && absl::ascii_isdigit(rest_[first_digit])) return integer();
  if (accept('-')) return 0 - factor(depth + 1);
  const std::string text = name();
  if (!accept('(')) return Dim::symbol(text);
  Dim (*function)(const Dim&, const Dim&) = nullptr;
  if (text == "floor_divide") function = floor_divide;
  if (text == "min") function = min;
  if (text == "max") function = max;
  if (text == "broadcast") function = broadcast;
  if (function == nullptr) fail(ErrorKind::bad_model, "'{}' is no function of sizes", text);
  Dim result = dim(depth + 1);
  expect(',');
  list_until(')', [&] { result = function(result, dim(depth + 1)); });
  return result;
}

Dim Scanner::dim(int depth) {
  const auto term = [&] {
    Dim result = factor(depth);
    while (accept('*')) result = result * factor(depth);
    return result;
  };
  Dim total = term();
  while (true) {
    if (accept('+')) {
      total = total + term();
    } else if (accept('-')) {
      total = total - term();
    } else {
      return total;
    }
  }
}

Dims Scanner::dims() {
  Dims list;
  expect('[');
  list_until(']', [&] { list.push_back(dim()); });
  return list;
}

Shape Scanner::integers() {
  Shape list;
  expect('[');
  list_until(']', [&] { list.push_back(integer()); });
  return list;
}

ElementType Scanner::element_type() {
  const std::string_view text = word();
  const std::optional<ElementType> type = element_type_named(text);
  if (!type) fail(ErrorKind::bad_model, "'{}' is no element type", text);
  return *type;
}

TensorType Scanner::tensor_type() {
  const ElementType element = element_type();
  Scanner ahead = *this;
  if (!ahead.accept('[') || !ahead.accept('*')) return {element, dims()};
  *this = ahead;
  expect(']');
  return {element};
}

void Scanner::append_element(ElementType type, std::string& bytes) {
  alignas(8) std::array<char, 8> element{};
  const auto store = [&](ElementType from, auto value) {
    convert_elements(from, &value, type, element.data(), 1);
  };
  if (type == ElementType::complex64) {
    expect('(');
    append_element(ElementType::float32, bytes);
    expect(',');
    append_element(ElementType::float32, bytes);
    expect(')');
    return;
  }
  if (type == ElementType::handle) {
    // Only the null handle can be written down.
    expect('_');
  } else if (type == ElementType::boolean) {
    store(type, boolean());
  } else if (type == ElementType::uint64) {
    store(type, number<std::uint64_t>("a uint64"));
  } else if (type == ElementType::float64) {
    store(type, number<double>("a float64"));
  } else if (is_float(type)) {
    store(ElementType::float32, real());
  } else {
    const int64_t value = integer();
    store(ElementType::int64, value);
    if (TensorView{type, {}, element.data()}.integer_at(0) != value)
      fail(ErrorKind::bad_model, "{} does not fit in {}", value, name_of(type));
  }
  bytes.append(element.data(), size_of(type));
}

Tensor Scanner::tensor() {
  TensorView view{element_type(), integers()};
  std::string bytes;
  expect('{');
  if (next_is('.')) fail(ErrorKind::bad_model, "the weights were left out when this text was written");
  std::vector<std::string> strings;
  if (view.type == ElementType::string) {
    list_until('}', [&] { strings.push_back(string()); });
  } else if (view.type != ElementType::handle && next_is('b')) {
    if (word() != "base64" || !absl::Base64Unescape(string(), &bytes))
      fail(ErrorKind::bad_model, "the elements are not valid base64");
    if (view.type == ElementType::boolean)
      std::ranges::replace_if(bytes, [](char byte) { return byte != 0; }, 1);
    expect('}');
  } else {
    list_until('}', [&] { append_element(view.type, bytes); });
  }
  const int64_t count = std::ssize(strings) + (bytes.size() / size_of(view.type));
  if (count != view.size() || bytes.size() % size_of(view.type) != 0) {
    fail(ErrorKind::bad_model, "the shape {} needs {} elements, but there are {}", to_string(view.shape),
         view.size(), count);
  }
  if (view.type == ElementType::string) return Tensor::from_strings(view.shape, std::move(strings));
  view.data = bytes.data();
  return Tensor::copy_of(view);
}

}  // namespace graphmill
