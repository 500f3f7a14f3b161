#include "base/files/input_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/error.h"
#include "base/files/file_marks.h"
#include "base/files/output_guard.h"
#include "base/run_budget.h"
#include "base/tensor.h"

namespace graphmill {
namespace {

constexpr size_t max_bytes_between_checks = size_t{16} << 20;

// The time of the last status change would also count a rename.
bool is_unchanged(const struct stat& before, const struct stat& now) {
  return before.st_size == now.st_size && before.st_mtim.tv_sec == now.st_mtim.tv_sec &&
         before.st_mtim.tv_nsec == now.st_mtim.tv_nsec;
}

}  // namespace

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
InputFile::InputFile(const std::string& path)
    : file_(path, O_RDONLY | O_NONBLOCK, "open"), opened_(file_.status()) {
  if (S_ISDIR(opened_.st_mode)) fail(ErrorKind::io, "is a folder, not a file");
  if (!S_ISREG(opened_.st_mode)) fail(ErrorKind::io, "is not a regular file");
  OutputGuard::note_input(opened_);
  std::array<char, 32> start{};
  read(0, std::span(start).first(std::min(start.size(), size())));
  refuse_lfs_pointer({start.data(), start.size()});
}

void InputFile::read(size_t offset, std::span<char> target) const {
  GRAPHMILL_ASSERT(offset <= size() && target.size() <= size() - offset);
  if (!file_) {
    std::ranges::copy(held_.bytes.substr(offset, target.size()), target.begin());
    return;
  }
  while (!target.empty()) {
    check_run_time();
    const size_t wanted = std::min(target.size(), max_bytes_between_checks);
    const ssize_t count = pread(file_.number(), target.data(), wanted, static_cast<off_t>(offset));
    if (count == 0) break;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_with_errno("read");
    target = target.subspan(count);
    offset += count;
  }
  if (!target.empty() || !is_unchanged(opened_, file_.status()))
    fail(ErrorKind::io, "was changed while it was being read");
}

MappedFile InputFile::copy(size_t offset, size_t count) const {
  const std::shared_ptr<void> memory = allocate_bytes(count);
  char* const bytes = static_cast<char*>(memory.get());
  read(offset, {bytes, count});
  return {{bytes, count}, memory};
}

std::string InputFile::contents() const {
  std::string bytes(size(), '\0');
  read(0, bytes);
  return bytes;
}

MappedFile InputFile::map() const {
  const size_t bytes = size();
  if (!file_ || bytes == 0) return held_;
  void* memory = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file_.number(), 0);
  if (memory == MAP_FAILED) fail_with_errno("read");
  return {{static_cast<const char*>(memory), bytes},
          std::shared_ptr<void>(memory, [bytes](void* start) { munmap(start, bytes); })};
}

}  // namespace graphmill
