#include "api/session/resumable_call.h"

#include <absl/cleanup/cleanup.h>

#include "base/cancellation.h"
#include "base/error.h"
#include "base/fork.h"

namespace graphmill {

ResumableCall::~ResumableCall() {
  if (process_ != fork_count()) {
    // Threads of the parent may have been using them.
    std::construct_at(&thread_);
    std::construct_at(&changed_);
    return;
  }
  {
    const std::lock_guard lock(mutex_);
    is_abandoned_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void ResumableCall::finish() {
  if (!is_done_) {
    std::int64_t process = unstarted;
    const bool starts = process_.compare_exchange_strong(process, fork_count());
    if (!starts && process != fork_count()) {
      fail(ErrorKind::bad_input,
           "this process was forked while the graph was being compiled; build it before the fork, or add it "
           "again");
    }
    wait(starts);
  }
  if (error_) std::rethrow_exception(error_);
}

void ResumableCall::wait(bool starts) {
  if (starts && !Cancellation::question()) return perform();
  std::unique_lock lock(mutex_);
  ++waiters_;
  const absl::Cleanup leave = [&] { --waiters_; };
  changed_.notify_all();
  try {
    if (starts) {
      thread_ = std::thread([this] {
        const std::function<bool()> is_abandoned = [this] { return rest_while_unwanted(); };
        const Cancellation cancellation(is_abandoned);
        perform();
      });
    }
  } catch (const std::system_error&) {
    // Better not to be cancellable than to fail for want of a thread.
    lock.unlock();
    const std::function<bool()> never = [] { return false; };
    const Cancellation cancellation(never);
    return perform();
  }
  while (!changed_.wait_for(lock, std::chrono::milliseconds(5), [&] { return is_done_.load(); })) {
    lock.unlock();
    Cancellation::check();
    lock.lock();
  }
}

void ResumableCall::perform() {
  try {
    work_();
  } catch (...) {
    error_ = std::current_exception();
  }
  const std::lock_guard lock(mutex_);
  is_done_ = true;
  changed_.notify_all();
}

// Says whether the work is to be given up.
bool ResumableCall::rest_while_unwanted() {
  if (waiters_ > 0) return false;
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return waiters_ > 0 || is_abandoned_; });
  return is_abandoned_;
}

}  // namespace graphmill
