// Writes a file piece by piece, yet whole or not at all.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace graphmill {

// The bytes go to a file beside the target, which takes the target's name in `publish`, or else is removed. A
// process that has the earlier file open or mapped keeps that one. Errors give the cause alone.
class DraftFile {
 public:
  explicit DraftFile(const std::string& path);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile();

  void append(std::string_view bytes);
  // For a header that is known last. Nothing may be appended afterwards. Fails on a pipe.
  void overwrite_start(std::string_view bytes);
  void publish();

 private:
  struct Open;

  std::string target_;
  // Empty once it is published, and for a device or a pipe.
  std::string draft_;
  std::unique_ptr<Open> file_;
};

}  // namespace graphmill
