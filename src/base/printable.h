// Text from a file, made safe for a terminal.
#pragma once

#include <string>
#include <string_view>

namespace graphmill {

// Escapes control characters, those that reorder text, and bytes that are not UTF-8. A name in a model must
// not break a line, command the terminal or pass for another name. Escaping twice changes nothing more.
std::string printable(std::string_view text);
// The same, but line feeds stay.
std::string printable_lines(std::string_view text);

}  // namespace graphmill
