#include "cli/progress_bar.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

namespace graphmill {

bool ProgressBar::is_wanted() {
  return isatty(STDERR_FILENO) != 0;
}

ProgressBar::~ProgressBar() {
  if (steps_ == 0) return;
  draw();
  std::fputs("\n", stderr);
}

void ProgressBar::count_step(const NamedTensors& results, std::span<const Summary> summaries) {
  ++steps_;
  size_t shortest = std::string::npos;
  const auto consider = [&](const std::string& name, const Tensor& value) {
    if (name.size() >= shortest || !is_float(value.type) || value.size() != 1) return;
    if (absl::AsciiStrToLower(name).find("loss") == std::string::npos) return;
    shortest = name.size();
    loss_ = value.double_at(0);
  };
  for (const auto& [name, value] : results) consider(name, value);
  for (const Summary& summary : summaries) consider(summary.name, summary.value);
  if (Clock::now() - drawn_ < std::chrono::milliseconds(100)) return;
  drawn_ = Clock::now();
  draw();
}

void ProgressBar::draw() const {
  constexpr int64_t width = 20;
  std::string line = fmt::format("step {}", steps_);
  if (expected_ > 0) {
    const int64_t filled = std::min(steps_ * width / *expected_, width);
    line = fmt::format("[{:<{}}] {} of {}", std::string(filled, '#'), width, line, *expected_);
  }
  line +=
      fmt::format("  {:.1f} steps/s", steps_ / std::chrono::duration<double>(Clock::now() - start_).count());
  if (loss_) line += fmt::format("  loss {:.4g}", *loss_);
  // The escape clears what a longer line left.
  std::fprintf(stderr, "\r%s\x1b[K", line.c_str());
}

}  // namespace graphmill
