#include "base/files/descriptor.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace graphmill {

void fail_with_errno(std::string_view action) {
  fail(ErrorKind::io, "cannot {}: {}", action, std::generic_category().message(errno));
}

Descriptor::Descriptor(const std::string& path, int flags, std::string_view action, mode_t mode)
    : number_(open(path.c_str(), flags | O_CLOEXEC, mode)) {
  if (number_ < 0) fail_with_errno(action);
}

Descriptor::Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  return *this;
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

struct stat Descriptor::status() const {
  struct stat status{};
  if (fstat(number_, &status) != 0) fail_with_errno("read");
  return status;
}

void Descriptor::write_all(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = write(number_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_with_errno("write");
    if (written > 0) bytes.remove_prefix(written);
  }
}

}  // namespace graphmill
