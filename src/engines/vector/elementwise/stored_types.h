// The C++ types that loops hold elements in.
#pragma once

#include "ops/elementwise/definition.h"

namespace graphmill::vector {

// What a definition's loop writes for operands of type T.
template <typename Definition, typename T>
using StoredResult = std::conditional_t<gives_truth<Definition>, std::uint8_t, T>;

// Returns body(T{}), or an empty result for the half floats and for what is no number. A bool is a uint8.
template <typename Body>
auto with_stored_type(ElementType type, const Body& body) -> decltype(body(float{})) {
  switch (type) {
    case ElementType::int8:
      return body(std::int8_t{});
    case ElementType::int16:
      return body(std::int16_t{});
    case ElementType::int32:
      return body(std::int32_t{});
    case ElementType::int64:
      return body(std::int64_t{});
    case ElementType::boolean:
    case ElementType::uint8:
      return body(std::uint8_t{});
    case ElementType::uint16:
      return body(std::uint16_t{});
    case ElementType::uint32:
      return body(std::uint32_t{});
    case ElementType::uint64:
      return body(std::uint64_t{});
    case ElementType::float32:
      return body(float{});
    case ElementType::float64:
      return body(double{});
    default:
      return {};
  }
}

}  // namespace graphmill::vector
