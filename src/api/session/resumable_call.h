// Work that is done once and cannot be started again, such as compiling a graph, which uses the graph up.
#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace graphmill {

// For a caller that may be cancelled, the work gets a thread of its own. While nobody waits for it, it rests
// at its next check for cancellation, and the next caller lets it go on from there.
class ResumableCall {
 public:
  explicit ResumableCall(std::function<void()> work) : work_(std::move(work)) {}
  ResumableCall(const ResumableCall&) = delete;
  ResumableCall& operator=(const ResumableCall&) = delete;
  // Cancels work that is unfinished.
  ~ResumableCall();

  // Returns once the work is done, or throws what it threw. Any number of threads may call it.
  void finish();
  bool has_succeeded() const { return is_done_ && !error_; }

 private:
  static constexpr std::int64_t unstarted = -1;

  void wait(bool starts);
  void perform();
  bool rest_while_unwanted();

  std::function<void()> work_;
  // The fork_count() of the process that started the work.
  std::atomic<std::int64_t> process_ = unstarted;
  std::atomic<bool> is_done_ = false;
  std::exception_ptr error_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<int> waiters_ = 0;
  bool is_abandoned_ = false;
  std::thread thread_;
};

}  // namespace graphmill
