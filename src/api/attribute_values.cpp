#include "api/attribute_values.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error_context.h"
#include "ir/text/scanner.h"

namespace graphmill {
namespace {

bool is_whole(ElementType type) {
  return is_integer(type) || type == ElementType::boolean;
}

void require(bool holds, std::string_view expected, const Tensor& given) {
  if (holds) return;
  fail(ErrorKind::bad_input, "expected {}, but found {}{}", expected, name_of(given.type),
       to_string(given.shape));
}

int64_t integer_in(const Tensor& given) {
  require(is_whole(given.type) && given.size() == 1, "an integer", given);
  return given.integer_at(0);
}

float real_in(const Tensor& given) {
  require(is_convertible(given.type) && given.size() == 1, "a number", given);
  return static_cast<float>(given.double_at(0));
}

std::string text_in(const Tensor& given) {
  require(given.type == ElementType::string && given.size() == 1, "a string", given);
  return std::string(given.string_at(0));
}

Shape integers_in(const Tensor& given) {
  require((is_whole(given.type) || given.size() == 0) && given.rank() <= 1, "a list of integers", given);
  Shape integers(given.size());
  for (size_t index = 0; index < integers.size(); ++index) integers[index] = given.integer_at(index);
  return integers;
}

template <typename Field>
Field scanned(const Tensor& given, Field (Scanner::*read)()) {
  const std::string text = text_in(given);
  Scanner scanner(text);
  Field field = (scanner.*read)();
  if (!scanner.at_end()) scanner.fail_expecting("the end");
  return field;
}

class FieldSetter final : public AttributeVisitor {
 public:
  explicit FieldSetter(const NamedTensors& values) : values_(values) {}

  void field(std::string_view name, bool& value) override {
    set(name, value, [](const Tensor& given) { return integer_in(given) != 0; });
  }
  void field(std::string_view name, int64_t& value) override { set(name, value, integer_in); }
  void field(std::string_view name, float& value) override { set(name, value, real_in); }
  void field(std::string_view name, std::string& value) override { set(name, value, text_in); }
  void field(std::string_view name, Shape& value) override { set(name, value, integers_in); }
  void field(std::string_view name, Tensor& value) override { set(name, value, Tensor::copy_of); }
  void field(std::string_view name, Dims& value) override {
    set(name, value, [](const Tensor& given) {
      return given.type == ElementType::string ? scanned(given, &Scanner::dims) : dims_of(integers_in(given));
    });
  }
  void field(std::string_view name, ElementType& value) override {
    set(name, value, [](const Tensor& given) { return scanned(given, &Scanner::element_type); });
  }
  void field(std::string_view name, TensorType& value) override {
    set(name, value, [](const Tensor& given) { return scanned(given, &Scanner::tensor_type); });
  }

  std::vector<std::string> known_names;

 private:
  template <typename Field, typename Reader>
  void set(std::string_view name, Field& value, const Reader& read) {
    known_names.emplace_back(name);
    const auto given = std::ranges::find(values_, name, &NamedTensors::value_type::first);
    if (given != values_.end())
      value = with_context(fmt::format("attribute '{}'", name), [&] { return read(given->second); });
  }

  size_t choose(std::string_view name, size_t index, std::span<const std::string_view> names) override {
    set(name, index, [&](const Tensor& given) {
      const auto chosen = std::ranges::find(names, text_in(given));
      if (chosen == names.end()) {
        fail(ErrorKind::bad_input, "expected one of {}, but found '{}'",
             fmt::format("{}", fmt::join(names, ", ")), text_in(given));
      }
      return static_cast<size_t>(chosen - names.begin());
    });
    return index;
  }

  const NamedTensors& values_;
};

}  // namespace

Attributes attributes_from(const Op& op, const NamedTensors& values) {
  FieldSetter setter(values);
  Attributes attributes =
      op.default_attributes != nullptr ? op.default_attributes().visit(setter) : Attributes();
  std::set<std::string_view> seen;
  for (const auto& [name, value] : values) {
    if (!seen.insert(name).second) fail(ErrorKind::bad_input, "the attribute '{}' is given twice", name);
    if (std::ranges::count(setter.known_names, name) > 0) continue;
    fail(ErrorKind::bad_input, "there is no attribute '{}'; the op has {}", name,
         setter.known_names.empty() ? "none" : fmt::format("{}", fmt::join(setter.known_names, ", ")));
  }
  return attributes;
}

}  // namespace graphmill
