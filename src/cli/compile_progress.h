// One line on standard error that shows what a long compilation is at.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace graphmill {

// A count of 0 is not shown.
std::string progress_text(std::string_view activity, size_t done, size_t total);

// It has a thread of its own, since one activity may take long and tell nothing meanwhile.
class CompileProgress {
 public:
  CompileProgress();
  CompileProgress(const CompileProgress&) = delete;
  CompileProgress& operator=(const CompileProgress&) = delete;
  // Erases the line.
  ~CompileProgress();

  // An empty activity erases the line, and the next one starts the wait anew.
  void show(std::string_view activity, size_t done, size_t total);
  // Erases the line, and keeps it away while the lock is held.
  std::unique_lock<std::mutex> make_way();

 private:
  using Clock = std::chrono::steady_clock;

  void keep_drawing();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::string line_;
  Clock::time_point start_;
  bool is_drawn_ = false;
  bool is_over_ = false;
  std::thread drawer_;
};

}  // namespace graphmill
