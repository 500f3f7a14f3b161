// Reading a file in place, and writing one whole or not at all.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace graphmill {

// A file's bytes, mapped read-only. They stay valid while a copy of `owner` lives.
struct MappedFile {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

// Errors give the cause alone; the caller adds the path and what the file was for.
MappedFile map_file(const std::string& path);

// A failure leaves an earlier file of that name untouched. Errors give the cause alone.
void write_file(const std::string& path, std::string_view bytes);

}  // namespace graphmill
