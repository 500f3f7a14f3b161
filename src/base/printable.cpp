#include "base/printable.h"

#include <fmt/core.h>
#include <utf8proc.h>
#include <iterator>

namespace graphmill {
namespace {

bool is_control(utf8proc_int32_t character) {
  const utf8proc_property_t& property = *utf8proc_get_property(character);
  switch (property.bidi_class) {
    case UTF8PROC_BIDI_CLASS_LRE:
    case UTF8PROC_BIDI_CLASS_RLE:
    case UTF8PROC_BIDI_CLASS_LRO:
    case UTF8PROC_BIDI_CLASS_RLO:
    case UTF8PROC_BIDI_CLASS_PDF:
    case UTF8PROC_BIDI_CLASS_LRI:
    case UTF8PROC_BIDI_CLASS_RLI:
    case UTF8PROC_BIDI_CLASS_FSI:
    case UTF8PROC_BIDI_CLASS_PDI:
      return true;
    default:
      break;
  }
  // The marks of direction have the classes of letters.
  const bool is_direction_mark = character == 0x061C || character == 0x200E || character == 0x200F;
  return is_direction_mark || property.category == UTF8PROC_CATEGORY_CC ||
         property.category == UTF8PROC_CATEGORY_ZL || property.category == UTF8PROC_CATEGORY_ZP;
}

std::string escaped(std::string_view text, bool keeps_lines) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
    utf8proc_int32_t character = 0;
    const utf8proc_ssize_t length = utf8proc_iterate(bytes, std::ssize(text), &character);
    if (length < 0) {
      // In a quoted string, a hexadecimal escape would swallow the digits after it.
      result += fmt::format("\\{:03o}", bytes[0]);
    } else if (!is_control(character) || (keeps_lines && character == '\n')) {
      result += text.substr(0, length);
    } else {
      result += length == 1 ? fmt::format("\\x{:02x}", character) : fmt::format("\\u{:04x}", character);
    }
    text.remove_prefix(length < 0 ? 1 : length);
  }
  return result;
}

}  // namespace

std::string printable(std::string_view text) {
  return escaped(text, false);
}

std::string printable_lines(std::string_view text) {
  return escaped(text, true);
}

}  // namespace graphmill
