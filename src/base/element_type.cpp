#include "base/element_type.h"

#include <array>

namespace graphmill {
namespace {

enum class Family : std::uint8_t { boolean, signed_integer, unsigned_integer, floating, opaque };

struct Traits {
  std::string_view name;
  size_t size;
  Family family;
  int precision_bits;
  int exponent_bits;
};

// In the order of ElementType.
constexpr std::array<Traits, 16> all_traits = {{
    {"bool", 1, Family::boolean, 1, 0},
    {"int8", 1, Family::signed_integer, 7, 0},
    {"int16", 2, Family::signed_integer, 15, 0},
    {"int32", 4, Family::signed_integer, 31, 0},
    {"int64", 8, Family::signed_integer, 63, 0},
    {"uint8", 1, Family::unsigned_integer, 8, 0},
    {"uint16", 2, Family::unsigned_integer, 16, 0},
    {"uint32", 4, Family::unsigned_integer, 32, 0},
    {"uint64", 8, Family::unsigned_integer, 64, 0},
    {"float16", 2, Family::floating, 11, 5},
    {"bfloat16", 2, Family::floating, 8, 8},
    {"float32", 4, Family::floating, 24, 8},
    {"float64", 8, Family::floating, 53, 11},
    {"complex64", 8, Family::opaque, 0, 0},
    {"string", sizeof(StringElement), Family::opaque, 0, 0},
    {"handle", sizeof(void*), Family::opaque, 0, 0},
}};

const Traits& traits_of(ElementType type) {
  return all_traits[static_cast<size_t>(type)];
}

}  // namespace

size_t size_of(ElementType type) {
  return traits_of(type).size;
}

std::string_view name_of(ElementType type) {
  return traits_of(type).name;
}

std::optional<ElementType> element_type_named(std::string_view name) {
  for (size_t index = 0; index < all_traits.size(); ++index) {
    if (all_traits[index].name == name) return static_cast<ElementType>(index);
  }
  return std::nullopt;
}

bool is_float(ElementType type) {
  return traits_of(type).family == Family::floating;
}

bool is_signed_integer(ElementType type) {
  return traits_of(type).family == Family::signed_integer;
}

bool is_unsigned_integer(ElementType type) {
  return traits_of(type).family == Family::unsigned_integer;
}

bool is_integer(ElementType type) {
  return is_signed_integer(type) || is_unsigned_integer(type);
}

bool is_convertible(ElementType type) {
  return traits_of(type).family != Family::opaque;
}

bool converts_exactly(ElementType from, ElementType to) {
  if (!is_convertible(from) || !is_convertible(to)) return from == to;
  if (is_signed_integer(from) && !is_signed_integer(to) && !is_float(to)) return false;
  return traits_of(from).precision_bits <= traits_of(to).precision_bits &&
         traits_of(from).exponent_bits <= traits_of(to).exponent_bits;
}

}  // namespace graphmill
