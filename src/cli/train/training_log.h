// What `train --logdir` writes.
#pragma once

#include <chrono>
#include <optional>

#include "base/error.h"
#include "io/event_file.h"
#include "ir/summary.h"

namespace graphmill {

// A failure to write, as on a full disk, ends the log and is kept, so that training can be saved first.
class TrainingLog {
 public:
  explicit TrainingLog(const std::string& folder) : events_(folder) {}

  void add(int64_t step, std::span<const Summary> summaries);
  void flush();
  // Flushes every few seconds.
  void flush_if_due();

  const std::optional<Error>& failure() const { return failure_; }

 private:
  template <typename Action>
  void attempt(const Action& action);

  EventFile events_;
  bool has_started_ = false;
  std::chrono::steady_clock::time_point flushed_;
  std::optional<Error> failure_;
};

}  // namespace graphmill
