// What editors and Git leave at the start of a file.
#pragma once

#include <string_view>

namespace graphmill {

// UTF-8 text without its byte order mark.
std::string_view without_byte_order_mark(std::string_view text);

// Fails if the bytes are what a clone without Git LFS has in place of a large file.
void refuse_lfs_pointer(std::string_view bytes);

}  // namespace graphmill
