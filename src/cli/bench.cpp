#include "cli/bench.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "base/machine.h"
#include "cli/job.h"
#include "cli/json.h"
#include "cli/shared_flags.h"
#include "report/formatting.h"
#include "runtime/executor.h"

namespace graphmill {
namespace {

using Clock = std::chrono::steady_clock;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

double time_run(Executor& executor, std::span<const Tensor> feeds) {
  const Clock::time_point start = Clock::now();
  executor.run(feeds);
  return milliseconds_since(start);
}

Measurements measure(const Options& options) {
  Measurements result{.threads = options.threads, .runs = options.runs};
  const Job job(options);
  const Clock::time_point start = Clock::now();
  const Program program = job.compile().program;
  Executor executor(program, options.threads);
  result.load_ms = milliseconds_since(start);

  std::vector<double> times;
  job.with_completed_feeds(program, [&](std::span<const Tensor> feeds) {
    result.inputs = feed_types(program, feeds);
    result.first_ms = time_run(executor, feeds);
    try {
      while (std::ssize(times) < options.runs) times.push_back(time_run(executor, feeds));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::end_of_data || times.empty()) throw;
      result.runs = static_cast<int>(times.size());
      options.request.warn(fmt::format("the data ended after {}", counted(times.size(), "timed run")));
    }
  });
  std::ranges::sort(times);
  result.min_ms = times.front();
  result.median_ms = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
  result.peak_rss_bytes = peak_resident_bytes();
  return result;
}

std::string bench(const Options& options) {
  const Measurements result = measure(options);
  if (options.json) return json_of(result);
  const auto time = [](double milliseconds) { return fmt::format("{:10.3f} ms", milliseconds); };
  return fmt::format(
      "{}\n{}\nPeak resident memory: {}\n", type_table("Inputs", result.inputs),
      table(fmt::format("Time, for {} on {}", counted(result.runs, "run"), counted(result.threads, "thread")),
            {{"load and compile", time(result.load_ms)},
             {"warm-up run", time(result.first_ms)},
             {"fastest run", time(result.min_ms)},
             {"median run", time(result.median_ms)}}),
      byte_size(result.peak_rss_bytes));
}

void add_flags(Flags& flags, Options& options) {
  add_runs_flag(flags, options);
}

}  // namespace

const Verb bench_verb{
    "bench", "Times loading the model and running it",
    R"(Inputs that are not fed are made up: floats are random in [0, 1), and integers are 1. A size that the
model leaves open is 1, unless --shape or a fed input sets it.

Examples:
  graphmill bench model.onnx
  graphmill bench model.onnx --shape image=8x3x224x224 --threads 1 --runs 100
  graphmill bench bert.onnx --inputs batch.npz --json)",
    bench, add_flags};

}  // namespace graphmill
