#include "base/fork.h"

#include <pthread.h>

#include <array>

namespace graphmill {
namespace {

// Changes only while the process has one thread.
std::int64_t forks = 0;

struct alignas(64) BriefMutex {
  std::mutex mutex;
};
// A prime number of them, so that aligned addresses spread.
constinit std::array<BriefMutex, 17> brief_mutexes;

void lock_brief_mutexes() {
  for (BriefMutex& brief : brief_mutexes) brief.mutex.lock();
}

void unlock_brief_mutexes() {
  for (BriefMutex& brief : brief_mutexes) brief.mutex.unlock();
}

[[maybe_unused]] const int fork_handlers = pthread_atfork(lock_brief_mutexes, unlock_brief_mutexes, [] {
  ++forks;
  unlock_brief_mutexes();
});

}  // namespace

std::int64_t fork_count() {
  return forks;
}

ProcessMark::ProcessMark() : forks_(fork_count()) {}

bool ProcessMark::is_inherited() const {
  return forks_ != forks;
}

std::mutex& brief_mutex_for(const void* object) {
  return brief_mutexes[reinterpret_cast<std::uintptr_t>(object) % brief_mutexes.size()].mutex;
}

}  // namespace graphmill
