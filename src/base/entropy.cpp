#include "base/entropy.h"

#include <pthread.h>
#include <unistd.h>

#include <chrono>

namespace graphmill {

// This also runs in the child of a fork, where it may neither throw nor take a lock.
std::uint64_t fresh_entropy() {
  std::uint64_t bits = 0;
  if (getentropy(&bits, sizeof bits) == 0) return bits;
  // A sandbox may forbid the call.
  const auto now = static_cast<std::uint64_t>(std::chrono::system_clock::now().time_since_epoch().count());
  return now ^ (static_cast<std::uint64_t>(getpid()) << 40);
}

std::uint64_t process_entropy() {
  // Changes only while the process has one thread.
  static std::uint64_t entropy = fresh_entropy();
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { entropy = fresh_entropy(); });
  return entropy;
}

}  // namespace graphmill
