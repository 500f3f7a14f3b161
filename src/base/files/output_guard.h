// Keeps a command from replacing a file that it reads.
#pragma once

#include <sys/stat.h>

#include <string>
#include <vector>

namespace graphmill {

// While one lives, no thread of the process can open these outputs as an InputFile, under any name. Only the
// readers know which files a model leads to, and they all come before the outputs are written.
class OutputGuard {
 public:
  explicit OutputGuard(const std::vector<std::string>& outputs);
  OutputGuard(const OutputGuard&) = delete;
  OutputGuard& operator=(const OutputGuard&) = delete;
  ~OutputGuard();

  // Fails if the file is such an output. The caller adds its path.
  static void note_input(const struct stat& file);
  [[noreturn]] static void fail_as_input();
  // For a file that may be read late or never. It need not exist.
  static void note_input(const std::string& path);

 private:
  std::vector<struct stat> outputs_;
};

}  // namespace graphmill
