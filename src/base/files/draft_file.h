// Writes a file piece by piece, yet whole or not at all.
#pragma once

#include <string>
#include <string_view>

#include "base/files/descriptor.h"

namespace graphmill {

// The bytes go to a file without a name, so a process that is killed leaves nothing. In `publish` it takes
// the target's name and permissions. A process that has the earlier file open or mapped keeps that one.
// Errors give the cause alone.
class DraftFile {
 public:
  explicit DraftFile(const std::string& path);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile();

  void write(std::string_view bytes);
  // Moves the place where `write` goes on.
  void seek(size_t offset);
  void publish();

 private:
  // Empty for a device or a pipe.
  std::string target_;
  // Empty while the draft has no name.
  std::string draft_;
  Descriptor file_;
  // A target that cannot seek. It gets a copy of the finished draft.
  Descriptor pipe_;
};

}  // namespace graphmill
