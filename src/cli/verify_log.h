// What `verify` says on standard error while it works. A quick one says nothing.
#pragma once

#include <chrono>
#include <mutex>

#include "report/verification.h"

namespace graphmill {

class VerifyLog {
 public:
  // Hooks into the options, and must outlive their use.
  explicit VerifyLog(VerifyOptions& options);
  VerifyLog(const VerifyLog&) = delete;
  VerifyLog& operator=(const VerifyLog&) = delete;

 private:
  using Clock = std::chrono::steady_clock;

  void note_progress(std::string_view activity, size_t done, size_t total);

  // The terminal's line. Unset where there is none.
  decltype(PipelineOptions::on_progress) show_;
  const Clock::time_point start_ = Clock::now();
  // Streams report side by side.
  std::mutex mutex_;
  Clock::time_point last_line_ = start_;
  // The first comparison, until the wait has been long enough for it to be worth saying twice.
  std::string finding_;
};

}  // namespace graphmill
