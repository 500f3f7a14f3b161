// A file that is open for reading. Errors give the cause alone; the caller adds the path.
#pragma once

#include <span>

#include "base/files/descriptor.h"
#include "base/files/files.h"

namespace graphmill {

// It stays the same file when its name is removed or given to another. Any thread may read it.
class InputFile {
 public:
  // Refuses folders, pipes and Git LFS pointers.
  explicit InputFile(const std::string& path);
  // Bytes that are in memory already. They must outlive this.
  explicit InputFile(MappedFile bytes) : held_(std::move(bytes)) {}

  size_t size() const { return file_ ? opened_.st_size : held_.bytes.size(); }

  // These three copy, and fail if the file has been written to since it was opened.
  void read(size_t offset, std::span<char> target) const;
  // At buffer_alignment.
  MappedFile copy(size_t offset, size_t count) const;
  std::string contents() const;

  // Whoever writes to the file changes these bytes, or ends the process with SIGBUS.
  MappedFile map() const;

 private:
  Descriptor file_;
  struct stat opened_{};
  MappedFile held_;
};

}  // namespace graphmill
