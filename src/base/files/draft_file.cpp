#include "base/files/draft_file.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <memory>
#include <random>
#include <utility>

#include "base/error.h"
#include "base/files/permissions.h"

namespace graphmill {
namespace {

namespace fs = std::filesystem;

std::string new_draft_name(const fs::path& target) {
  return target.parent_path() / fmt::format(".graphmill-{:08x}", std::random_device()());
}

// Some file systems, such as NFS, have no files without a name. A draft there is locked while its writer
// lives.
void remove_abandoned_drafts(const fs::path& folder) {
  std::error_code unreadable;
  for (fs::directory_iterator entry(folder, unreadable), end; entry != end; entry.increment(unreadable)) {
    const fs::path& path = entry->path();
    const std::string name = path.filename();
    if (fnmatch(".graphmill-????????", name.c_str(), 0) != 0 ||
        name.find_last_not_of("0123456789abcdef") != name.find('-'))
      continue;
    const Descriptor draft(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (draft && flock(draft.number(), LOCK_SH | LOCK_NB) == 0) unlink(path.c_str());
  }
}

// The only name that a file without one can be linked from.
std::string link_to(const Descriptor& file) {
  return fmt::format("/proc/self/fd/{}", file.number());
}

Descriptor temporary_file() {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::tmpfile(), std::fclose);
  Descriptor copy(file ? fcntl(fileno(file.get()), F_DUPFD_CLOEXEC, 0) : -1);
  if (!copy) fail_with_errno("make a temporary file");
  return copy;
}

void copy_rest(const Descriptor& from, const Descriptor& to) {
  std::string block(size_t{1} << 16, '\0');
  while (const ssize_t count = read(from.number(), block.data(), block.size())) {
    if (count < 0) fail_with_errno("write");
    to.write_all(std::string_view(block).substr(0, count));
  }
}

}  // namespace

DraftFile::DraftFile(const std::string& path) {
  std::error_code unresolved;
  const fs::file_status earlier = fs::status(path, unresolved);
  if (is_other(earlier)) {
    // Renaming over a device or a pipe would replace it.
    file_ = Descriptor(path, O_WRONLY, "write");
    if (lseek(file_.number(), 0, SEEK_CUR) < 0) pipe_ = std::exchange(file_, temporary_file());
    return;
  }
  const fs::path absolute = fs::absolute(path, unresolved);
  const fs::path resolved = fs::weakly_canonical(absolute, unresolved);
  const fs::path target = unresolved ? absolute : resolved;
  target_ = target;
  remove_abandoned_drafts(target.parent_path());
  const mode_t mode = exists(earlier) ? 0600 : 0666;
  file_ = Descriptor(open(target.parent_path().c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode));
  if (!file_ || access(link_to(file_).c_str(), F_OK) != 0) {
    const std::string name = new_draft_name(target);
    file_ = Descriptor(name, O_WRONLY | O_CREAT | O_EXCL, "write", mode);
    draft_ = name;
  }
  flock(file_.number(), LOCK_EX);
}

DraftFile::~DraftFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

void DraftFile::write(std::string_view bytes) {
  file_.write_all(bytes);
}

void DraftFile::seek(size_t offset) {
  if (lseek(file_.number(), static_cast<off_t>(offset), SEEK_SET) < 0) fail_with_errno("write");
}

void DraftFile::publish() {
  if (pipe_) {
    seek(0);
    copy_rest(file_, pipe_);
  }
  if (target_.empty()) return;
  inherit_permissions(file_, target_);
  if (fsync(file_.number()) != 0) fail_with_errno("write");
  if (draft_.empty()) {
    // A link cannot replace a file.
    const std::string name = new_draft_name(target_);
    if (linkat(AT_FDCWD, link_to(file_).c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0)
      fail_with_errno("write");
    draft_ = name;
  }
  if (std::rename(draft_.c_str(), target_.c_str()) != 0) fail_with_errno("write");
  draft_.clear();
}

}  // namespace graphmill
