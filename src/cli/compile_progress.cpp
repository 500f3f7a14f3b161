#include "cli/compile_progress.h"

#include <fmt/core.h>

#include <cstdio>
#include <utility>

namespace graphmill {

std::string progress_text(std::string_view activity, size_t done, size_t total) {
  std::string text(activity);
  if (done > 0) text += fmt::format(" {}", done);
  if (done > 0 && total > 0) text += fmt::format(" of {}", total);
  return text;
}

CompileProgress::CompileProgress() : drawer_([this] { keep_drawing(); }) {}

CompileProgress::~CompileProgress() {
  {
    const std::unique_lock lock = make_way();
    is_over_ = true;
  }
  changed_.notify_one();
  drawer_.join();
}

void CompileProgress::show(std::string_view activity, size_t done, size_t total) {
  const std::unique_lock lock = activity.empty() ? make_way() : std::unique_lock(mutex_);
  if (line_.empty()) {
    start_ = Clock::now();
    changed_.notify_one();
  }
  line_ = progress_text(activity, done, total);
}

std::unique_lock<std::mutex> CompileProgress::make_way() {
  std::unique_lock lock(mutex_);
  if (std::exchange(is_drawn_, false)) std::fputs("\r\x1b[K", stderr);
  return lock;
}

void CompileProgress::keep_drawing() {
  constexpr std::chrono::milliseconds patience(500);
  constexpr std::chrono::milliseconds interval(100);
  std::unique_lock lock(mutex_);
  while (!is_over_) {
    if (line_.empty()) {
      changed_.wait(lock);
      continue;
    }
    const std::chrono::duration<double> elapsed = Clock::now() - start_;
    if (elapsed >= patience) {
      std::fprintf(stderr, "\r%.1f s  %s\x1b[K", elapsed.count(), line_.c_str());
      is_drawn_ = true;
    }
    changed_.wait_for(lock, interval);
  }
}

}  // namespace graphmill
