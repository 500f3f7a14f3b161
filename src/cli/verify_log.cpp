#include "cli/verify_log.h"

#include <cstdio>
#include <utility>

#include "cli/compile_progress.h"

namespace graphmill {

VerifyLog::VerifyLog(VerifyOptions& options) : show_(options.pipeline.on_progress) {
  options.pipeline.on_progress = std::bind_front(&VerifyLog::note_progress, this);
  options.on_first_difference = [this](const Verification& so_far) {
    finding_ = describe_first_difference(so_far);
  };
}

void VerifyLog::note_progress(std::string_view activity, size_t done, size_t total) {
  constexpr std::chrono::seconds patience(5);
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  if (!finding_.empty() && now - start_ >= patience) {
    if (show_) show_("", 0, 0);
    std::fputs(std::exchange(finding_, "").c_str(), stderr);
  }
  if (show_) return show_(activity, done, total);
  if (now - last_line_ < patience) return;
  last_line_ = now;
  const std::chrono::duration<double> elapsed = now - start_;
  std::fprintf(stderr, "graphmill: %.0f s: %s\n", elapsed.count(),
               progress_text(activity, done, total).c_str());
}

}  // namespace graphmill
