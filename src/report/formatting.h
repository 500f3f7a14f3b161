// Small pieces of text for people to read.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/printable.h"

namespace graphmill {

using Rows = std::vector<std::vector<std::string>>;

// "a, b, c".
std::string comma_list(const std::vector<std::string>& items);
// "512 B", "44.6 MiB".
std::string byte_size(std::size_t bytes);
// "1 step", "2 steps".
std::string counted(std::size_t count, std::string_view noun);
// The heading, then the rows, indented and in aligned columns.
std::string table(std::string_view heading, const Rows& rows);

}  // namespace graphmill
