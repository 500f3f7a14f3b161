// Keeps writers of one path apart, be they threads or processes.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "base/files/descriptor.h"

namespace graphmill {

// It is advisory, and ends with its process. The path need not exist, but its folder must. On a file system
// without locks, every attempt succeeds. Errors give the cause alone.
class PathLock {
 public:
  enum class Means : std::uint8_t {
    // A byte of the folder, which leaves no trace. Other machines do not see it.
    folder,
    // PATH.lock. One that a killed process has left stops nobody, and goes with the next lock.
    file,
  };

  // The folder on a local disk, and a file elsewhere.
  static Means means_for(const std::string& path);

  PathLock(const std::string& path, Means means);
  explicit PathLock(const std::string& path) : PathLock(path, means_for(path)) {}
  PathLock(const PathLock&) = delete;
  PathLock& operator=(const PathLock&) = delete;
  ~PathLock();

  // False if another still holds it after that time.
  [[nodiscard]] bool try_lock_for(std::chrono::milliseconds patience);

 private:
  bool try_folder();
  bool try_file();
  void let_go();

  std::string path_;
  Means means_;
  Descriptor descriptor_;
  bool is_held_ = false;
};

}  // namespace graphmill
