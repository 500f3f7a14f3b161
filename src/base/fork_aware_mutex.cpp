#include "base/fork_aware_mutex.h"

#include <chrono>
#include <thread>

#include "base/error.h"
#include "base/fork.h"
#include "base/run_budget.h"

namespace graphmill {

ForkAwareMutex::ForkAwareMutex() : forks_(fork_count()) {}

// The first thread of a process to come here tries the mutex, and the others wait for its verdict.
bool ForkAwareMutex::is_lost() {
  const std::int64_t forks = fork_count();
  const std::int64_t deciding = ~forks;
  for (std::int64_t seen = forks_; seen != forks; seen = forks_) {
    if (seen == deciding || !forks_.compare_exchange_strong(seen, deciding)) {
      std::this_thread::yield();
      continue;
    }
    is_lost_ = !std::unique_lock(mutex_, std::try_to_lock).owns_lock();
    forks_ = forks;
  }
  return is_lost_;
}

void ForkAwareMutex::lock() {
  if (is_lost()) {
    fail(ErrorKind::bad_input,
         "this process was forked while another thread was using the model's variables, which may be half "
         "updated; fork between runs, or load the model again in the child");
  }
  if (mutex_.try_lock()) return;
  // ThreadSanitizer knows only the wait on this clock.
  while (!mutex_.try_lock_until(std::chrono::system_clock::now() + std::chrono::milliseconds(10)))
    check_run_time();
}

void ForkAwareMutex::unlock() {
  // The holder may be the thread that forked, and so be here after all.
  is_lost_.store(false, std::memory_order_relaxed);
  mutex_.unlock();
}

}  // namespace graphmill
