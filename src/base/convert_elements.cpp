#include <Eigen/Core>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "base/element_type.h"
#include "base/error.h"

namespace graphmill {
namespace {

template <typename T>
constexpr bool is_half = std::is_same_v<T, Eigen::half> || std::is_same_v<T, Eigen::bfloat16>;

template <typename To, typename From>
To truncate(From value) {
  if constexpr (sizeof(To) < sizeof(int32_t)) {
    return static_cast<To>(truncate<int32_t>(value));
  } else {
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(std::numeric_limits<To>::min())) return std::numeric_limits<To>::min();
    if (value >= static_cast<From>(std::numeric_limits<To>::max())) return std::numeric_limits<To>::max();
    return static_cast<To>(value);
  }
}

template <typename To, typename From>
To convert(From value) {
  if constexpr (is_half<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (is_half<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    return truncate<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <typename Visitor>
void visit_type(ElementType type, const Visitor& visitor) {
  switch (type) {
    case ElementType::boolean:
      return visitor(bool{});
    case ElementType::int8:
      return visitor(std::int8_t{});
    case ElementType::int16:
      return visitor(std::int16_t{});
    case ElementType::int32:
      return visitor(std::int32_t{});
    case ElementType::int64:
      return visitor(std::int64_t{});
    case ElementType::uint8:
      return visitor(std::uint8_t{});
    case ElementType::uint16:
      return visitor(std::uint16_t{});
    case ElementType::uint32:
      return visitor(std::uint32_t{});
    case ElementType::uint64:
      return visitor(std::uint64_t{});
    case ElementType::float16:
      return visitor(Eigen::half{});
    case ElementType::bfloat16:
      return visitor(Eigen::bfloat16{});
    case ElementType::float32:
      return visitor(float{});
    case ElementType::float64:
      return visitor(double{});
    default:
      fail(ErrorKind::unsupported, "elements of type {} cannot be converted or computed with", name_of(type));
  }
}

}  // namespace

void convert_elements(ElementType from, const void* source, ElementType to, void* target, int64_t count) {
  if (count == 0) return;
  if (from == to) {
    std::memmove(target, source, count * size_of(from));
    return;
  }
  visit_type(from, [&]<typename From>(From) {
    visit_type(to, [&]<typename To>(To) {
      for (int64_t index = 0; index < count; ++index) {
        static_cast<To*>(target)[index] = convert<To>(static_cast<const From*>(source)[index]);
      }
    });
  });
}

}  // namespace graphmill
