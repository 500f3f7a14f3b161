#include "base/files/output_guard.h"

#include <atomic>

#include "base/error.h"
#include "base/files/descriptor.h"

namespace graphmill {
namespace {

std::atomic<const OutputGuard*> current = nullptr;

}  // namespace

OutputGuard::OutputGuard(const std::vector<std::string>& outputs) {
  for (const std::string& path : outputs) {
    struct stat output{};
    if (stat(path.c_str(), &output) == 0 && S_ISREG(output.st_mode)) outputs_.push_back(output);
  }
  if (!outputs_.empty()) current = this;
}

OutputGuard::~OutputGuard() {
  if (!outputs_.empty()) current = nullptr;
}

void OutputGuard::note_input(const struct stat& file) {
  const OutputGuard* guard = current;
  if (guard == nullptr) return;
  for (const struct stat& output : guard->outputs_) {
    if (is_same_file(file, output)) fail_as_input();
  }
}

void OutputGuard::fail_as_input() {
  fail(ErrorKind::io, "is an input, which the output would replace; give the output another name");
}

void OutputGuard::note_input(const std::string& path) {
  struct stat file{};
  if (current != nullptr && stat(path.c_str(), &file) == 0) note_input(file);
}

}  // namespace graphmill
