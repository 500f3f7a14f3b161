// LevelDB's table format, in which a checkpoint keeps its index.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace graphmill {

using SortedTable = std::map<std::string, std::string>;

// The last bytes of every table.
constexpr std::string_view table_magic = "\x57\xFB\x80\x8B\x24\x75\x47\xDB";

// Verifies the checksums. Fails on a table that unpacks to more than 256 MiB.
SortedTable decode_table(std::string_view bytes);
std::string encode_table(const SortedTable& table);

}  // namespace graphmill
