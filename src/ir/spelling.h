// How the text form spells names and strings.
#pragma once

#include <string>
#include <string_view>

namespace graphmill {

bool is_word_character(char character);
// In double quotes, with C's escapes.
std::string quote(std::string_view text);
// Bare where the name is an identifier, and quoted otherwise.
std::string spell_name(std::string_view name);

}  // namespace graphmill
