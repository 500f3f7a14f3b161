#include "base/fork.h"

#include <pthread.h>

namespace graphmill {
namespace {

// Changes only while the process has one thread.
std::int64_t forks = 0;

}  // namespace

std::int64_t fork_count() {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks;
}

ProcessMark::ProcessMark() : forks_(fork_count()) {}

bool ProcessMark::is_inherited() const {
  return forks_ != forks;
}

}  // namespace graphmill
