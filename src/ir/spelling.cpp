#include "ir/spelling.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include <algorithm>

#include "base/printable.h"

namespace graphmill {

bool is_word_character(char character) {
  return absl::ascii_isalnum(character) || character == '_';
}

std::string quote(std::string_view text) {
  return '"' + printable(absl::Utf8SafeCEscape({text.data(), text.size()})) + '"';
}

std::string spell_name(std::string_view name) {
  const bool is_identifier =
      !name.empty() && !absl::ascii_isdigit(name.front()) && std::ranges::all_of(name, is_word_character);
  return is_identifier ? std::string(name) : quote(name);
}

}  // namespace graphmill
