// The types that a tensor's elements can have, and conversion between them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace graphmill {

using std::int32_t;
using std::int64_t;
using std::size_t;

enum class ElementType : std::uint8_t {
  boolean,  // One byte, 0 or 1.
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  // The types from here on can be moved about, but are no numbers to compute with or convert.
  complex64,  // Two float32, the real part first.
  string,     // A StringElement.
  handle,     // Points to an object that a run or a session owns, such as a sequence or a table.
};

// Points to bytes that never change, so strings move like any other element. Null is the empty string.
using StringElement = const std::string*;

size_t size_of(ElementType type);
// NumPy's names: "bool", "int64", "float32".
std::string_view name_of(ElementType type);
std::optional<ElementType> element_type_named(std::string_view name);

bool is_float(ElementType type);
bool is_signed_integer(ElementType type);
bool is_unsigned_integer(ElementType type);
// Booleans are not integers.
bool is_integer(ElementType type);
// Floats, integers and booleans: what convert_elements converts.
bool is_convertible(ElementType type);
// Whether every value of `from` survives conversion to `to`.
bool converts_exactly(ElementType from, ElementType to);

// Converts as Cast does. Integers wrap. Floats become integers by truncation: NaN gives 0, values beyond a
// 32- or 64-bit target saturate, and narrower targets wrap from int32. Anything but zero is true.
// The buffers may be the same if the element sizes are.
void convert_elements(ElementType from, const void* source, ElementType to, void* target, int64_t count);

}  // namespace graphmill
