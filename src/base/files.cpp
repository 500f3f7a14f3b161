#include "base/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>
#include <system_error>

#include "base/draft_file.h"
#include "base/error.h"
#include "base/file_marks.h"
#include "base/folders.h"

namespace graphmill {
namespace {

[[noreturn]] void fail_with_errno(std::string_view action) {
  fail(ErrorKind::io, "cannot {}: {}", action, std::generic_category().message(errno));
}

class Descriptor {
 public:
  Descriptor(const std::string& path, int flags, std::string_view action)
      : number_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {
    if (number_ < 0) fail_with_errno(action);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(number_); }

  int number() const { return number_; }

  void write_all(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = write(number_, bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) fail_with_errno("write");
      if (written > 0) bytes.remove_prefix(written);
    }
  }

 private:
  int number_;
};

}  // namespace

MappedFile map_file(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor file(path, O_RDONLY | O_NONBLOCK, "open");
  struct stat status{};
  if (fstat(file.number(), &status) != 0) fail_with_errno("read");
  if (S_ISDIR(status.st_mode)) fail(ErrorKind::io, "is a folder, not a file");
  if (!S_ISREG(status.st_mode)) fail(ErrorKind::io, "is not a regular file");
  const size_t size = status.st_size;
  if (size == 0) return {};
  void* memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (memory == MAP_FAILED) fail_with_errno("read");
  MappedFile mapped{{static_cast<const char*>(memory), size},
                    std::shared_ptr<void>(memory, [size](void* start) { munmap(start, size); })};
  refuse_lfs_pointer(mapped.bytes);
  return mapped;
}

struct DraftFile::Open : Descriptor {
  using Descriptor::Descriptor;
};

DraftFile::DraftFile(const std::string& path) {
  std::error_code unresolved;
  if (std::filesystem::is_other(std::filesystem::status(path, unresolved))) {
    // Renaming over a device or a pipe would replace it.
    file_ = std::make_unique<Open>(path, O_WRONLY, "write");
    return;
  }
  const std::filesystem::path resolved = std::filesystem::weakly_canonical(path, unresolved);
  const std::filesystem::path target = unresolved ? std::filesystem::path(path) : resolved;
  target_ = target;
  draft_ = target.parent_path() / fmt::format(".graphmill-{:08x}", std::random_device()());
  file_ = std::make_unique<Open>(draft_, O_WRONLY | O_CREAT | O_EXCL, "write");
}

DraftFile::~DraftFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

void DraftFile::append(std::string_view bytes) {
  file_->write_all(bytes);
}

void DraftFile::overwrite_start(std::string_view bytes) {
  if (lseek(file_->number(), 0, SEEK_SET) != 0) fail_with_errno("write");
  file_->write_all(bytes);
}

void DraftFile::publish() {
  if (draft_.empty()) return;
  if (fsync(file_->number()) != 0 || std::rename(draft_.c_str(), target_.c_str()) != 0)
    fail_with_errno("write");
  draft_.clear();
}

void write_file(const std::string& path, std::string_view bytes) {
  DraftFile file(path);
  file.append(bytes);
  file.publish();
}

void sync_folder(const std::string& path) {
  // Some file systems cannot, and say so with EINVAL.
  if (fsync(Descriptor(path, O_RDONLY | O_DIRECTORY, "open its folder").number()) != 0 && errno != EINVAL)
    fail_with_errno("write");
}

}  // namespace graphmill
