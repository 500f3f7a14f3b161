#include "cli/train/training_log.h"

#include <utility>

namespace graphmill {
namespace {

constexpr std::chrono::seconds flush_interval(2);

void write_summary(EventFile& events, int64_t step, const Summary& summary) {
  if (summary.kind == SummaryKind::scalar) events.add_scalar(step, summary.name, summary.value);
  if (summary.kind == SummaryKind::histogram) events.add_histogram(step, summary.name, summary.value);
  if (summary.kind == SummaryKind::image) events.add_images(step, summary.name, summary.value);
  if (summary.kind == SummaryKind::text) events.add_text(step, summary.name, summary.value);
}

}  // namespace

template <typename Action>
void TrainingLog::attempt(const Action& action) {
  try {
    if (!failure_) action();
  } catch (const Error& error) {
    failure_ = error;
  }
}

void TrainingLog::add(int64_t step, std::span<const Summary> summaries) {
  attempt([&] {
    if (!std::exchange(has_started_, true)) events_.add_start(step);
    for (const Summary& summary : summaries) write_summary(events_, step, summary);
  });
}

void TrainingLog::flush() {
  attempt([&] { events_.flush(); });
  flushed_ = std::chrono::steady_clock::now();
}

void TrainingLog::flush_if_due() {
  if (std::chrono::steady_clock::now() - flushed_ > flush_interval) flush();
}

}  // namespace graphmill
