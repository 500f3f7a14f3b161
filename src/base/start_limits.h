// The limits for what loading a model computes: its init nodes, and the constants that are folded.
#pragma once

#include <utility>

#include "base/run_limits.h"

namespace graphmill {

// They hold for the models that this thread loads while the object lives.
class StartLimits {
 public:
  explicit StartLimits(const RunLimits& limits) : outer_(std::exchange(current_, limits)) {}
  StartLimits(const StartLimits&) = delete;
  StartLimits& operator=(const StartLimits&) = delete;
  ~StartLimits() { current_ = outer_; }

  static const RunLimits& current() { return current_; }

 private:
  static inline constinit thread_local RunLimits current_;

  RunLimits outer_;
};

}  // namespace graphmill
