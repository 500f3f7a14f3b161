// One line on standard error that shows how training goes.
#pragma once

#include <chrono>
#include <optional>

#include "ir/summary.h"

namespace graphmill {

class ProgressBar {
 public:
  static bool is_wanted();

  // `steps` is how many are expected.
  explicit ProgressBar(std::optional<int64_t> steps) : expected_(steps) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  // Shows the last state, and ends the line.
  ~ProgressBar();

  // The loss is the result or summary with the shortest name that has "loss" in it.
  void count_step(const NamedTensors& results, std::span<const Summary> summaries);

 private:
  using Clock = std::chrono::steady_clock;

  void draw() const;

  std::optional<int64_t> expected_;
  int64_t steps_ = 0;
  std::optional<double> loss_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point drawn_;
};

}  // namespace graphmill
