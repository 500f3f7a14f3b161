// A mutex for what a fork may catch half-changed. If another thread held it at the fork, nobody in the child
// would ever release it, so locking it there fails instead of waiting.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace graphmill {

class ForkAwareMutex {
 public:
  ForkAwareMutex();

  // Also fails if the caller is interrupted while it waits.
  void lock();
  void unlock();
  // Whether a thread that this process lacks holds it.
  bool is_lost();

 private:
  std::timed_mutex mutex_;
  // How many forks had led to the process for which `is_lost_` was decided.
  std::atomic<std::int64_t> forks_;
  std::atomic<bool> is_lost_ = false;
};

}  // namespace graphmill
