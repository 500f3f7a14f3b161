#include "base/files/path_lock.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <random>
#include <thread>

namespace graphmill {
namespace {

namespace fs = std::filesystem;

// Stands for the name within its folder.
struct flock byte_for(const fs::path& path, short type) {
  const auto start = static_cast<off_t>(fs::hash_value(path.filename()) >> 2);
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = 1};
}

}  // namespace

PathLock::Means PathLock::means_for(const std::string& path) {
  constexpr uint32_t zfs_magic = 0x2fc12fc1;
  constexpr std::array<uint32_t, 7> local = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                             F2FS_SUPER_MAGIC, TMPFS_MAGIC,     OVERLAYFS_SUPER_MAGIC,
                                             zfs_magic};
  struct statfs system{};
  const bool is_local = statfs(fs::absolute(path).parent_path().c_str(), &system) == 0 &&
                        std::ranges::count(local, static_cast<uint32_t>(system.f_type)) > 0;
  return is_local ? Means::folder : Means::file;
}

PathLock::PathLock(const std::string& path, Means means) : path_(fs::absolute(path)), means_(means) {}

PathLock::~PathLock() {
  if (is_held_ && means_ == Means::file) unlink((path_ + ".lock").c_str());
  let_go();
}

bool PathLock::try_lock_for(std::chrono::milliseconds patience) {
  const auto end = std::chrono::steady_clock::now() + patience;
  while (!(means_ == Means::folder ? try_folder() : try_file())) {
    let_go();
    if (std::chrono::steady_clock::now() >= end) return false;
    // Two that come at once may both give way, so they must not come back together.
    std::this_thread::sleep_for(std::chrono::microseconds(std::random_device()() % 10000));
  }
  is_held_ = true;
  return true;
}

// A folder cannot be opened for writing, and so takes only shared locks. Each contender therefore sets its
// own, and then looks for another's.
bool PathLock::try_folder() {
  descriptor_ = Descriptor(fs::path(path_).parent_path(), O_RDONLY | O_DIRECTORY, "open its folder");
  struct flock own = byte_for(path_, F_RDLCK);
  struct flock other = byte_for(path_, F_WRLCK);
  if (fcntl(descriptor_.number(), F_OFD_SETLK, &own) == 0 &&
      fcntl(descriptor_.number(), F_OFD_GETLK, &other) == 0)
    return other.l_type == F_UNLCK;
  let_go();
  means_ = Means::file;
  return try_file();
}

bool PathLock::try_file() {
  const std::string name = path_ + ".lock";
  descriptor_ = Descriptor(name, O_RDWR | O_CREAT | O_NOFOLLOW, "lock");
  if (flock(descriptor_.number(), LOCK_EX | LOCK_NB) != 0) return errno != EWOULDBLOCK;
  // The last holder may have removed this file since it was opened.
  struct stat named{};
  return stat(name.c_str(), &named) == 0 && is_same_file(named, descriptor_.status());
}

// Closing is not enough where the child of a fork shares the descriptor.
void PathLock::let_go() {
  if (!descriptor_) return;
  if (means_ == Means::folder) {
    struct flock own = byte_for(path_, F_UNLCK);
    fcntl(descriptor_.number(), F_OFD_SETLK, &own);
  } else {
    flock(descriptor_.number(), LOCK_UN);
  }
  descriptor_ = Descriptor();
}

}  // namespace graphmill
