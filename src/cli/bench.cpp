#include "cli/bench.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "base/error_context.h"
#include "base/files/files.h"
#include "base/machine.h"
#include "cli/job.h"
#include "cli/json.h"
#include "cli/shared_flags.h"
#include "report/formatting.h"
#include "report/profile_text.h"
#include "report/trace.h"
#include "runtime/executor.h"

namespace graphmill {
namespace {

using Clock = std::chrono::steady_clock;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

// Runs the model once. The observer may be null.
using RunOnce = absl::FunctionRef<void(StepObserver* observer)>;

double time_run(RunOnce run_once) {
  const Clock::time_point start = Clock::now();
  run_once(nullptr);
  return milliseconds_since(start);
}

// The runs that --profile and --trace watch. They alternate with the timed ones, which nothing watches.
struct Watchers {
  static constexpr int max_traced_runs = 3;

  Watchers(const Program& program, const Options& options) {
    if (options.profiles) profile.emplace(program);
    if (!options.trace_file.empty()) trace.emplace(program);
  }

  void run(RunOnce run_once) {
    if (profile) {
      run_once(&*profile);
      profile->finish_run();
    }
    if (trace && !trace->is_full() && traced_runs++ < max_traced_runs) run_once(&*trace);
  }

  std::optional<Profile> profile;
  std::optional<Trace> trace;
  int traced_runs = 0;
};

void measure(const Options& options, RunOnce run_once, Watchers& watchers, Measurements& result) {
  std::vector<double> times;
  result.first_ms = time_run(run_once);
  try {
    while (std::ssize(times) < options.runs) {
      times.push_back(time_run(run_once));
      watchers.run(run_once);
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::end_of_data || times.empty()) throw;
    options.request.warn(fmt::format("the data ended after {}", counted(times.size(), "timed run")));
  }
  std::ranges::sort(times);
  result.runs = static_cast<int>(times.size());
  result.min_ms = times.front();
  result.median_ms = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
  result.peak_rss_bytes = peak_resident_bytes();
}

std::string describe(const Measurements& result) {
  const auto time = [](double milliseconds) { return fmt::format("{:10.3f} ms", milliseconds); };
  return fmt::format(
      "{}\n{}\nPeak resident memory: {}\n{}", type_table("Inputs", result.inputs),
      table(fmt::format("Time, for {} on {}", counted(result.runs, "run"), counted(result.threads, "thread")),
            {{"load and compile", time(result.load_ms)},
             {"warm-up run", time(result.first_ms)},
             {"fastest run", time(result.min_ms)},
             {"median run", time(result.median_ms)}}),
      byte_size(result.peak_rss_bytes),
      result.profile != nullptr ? "\n" + describe_profile(*result.profile) : "");
}

std::string bench(const Options& options) {
  Measurements result{.threads = options.threads};
  const Job job(options);
  const Clock::time_point start = Clock::now();
  const CompiledModel model = job.compile_as_run();
  const Program& program = model.program;
  Executor executor(program, options.threads);
  result.load_ms = milliseconds_since(start);

  Watchers watchers(program, options);
  job.with_completed_feeds(program, [&](std::span<const Tensor> feeds) {
    result.inputs = feed_types(program, feeds);
    const auto run_once = [&](StepObserver* observer) {
      executor.run(*model.state, feeds, {.observer = observer, .limits = options.limits});
    };
    measure(options, run_once, watchers, result);
  });
  if (watchers.profile) result.profile = &*watchers.profile;
  if (watchers.trace)
    with_context(options.trace_file, [&] { write_file(options.trace_file, json_of(*watchers.trace)); });
  return options.json ? json_of(result) : describe(result);
}

void add_bench_flags(Flags& flags, Options& options) {
  add_step_flags(flags, options);
  add_runs_flag(flags, options);
  flags.add_switch("--profile", "Also shows the costliest steps, from runs of their own", options.profiles);
  flags.add_path("--trace", "FILE.json", "Writes when each step ran, as a trace that Perfetto opens",
                 options.trace_file);
}

}  // namespace

const Verb bench_verb{
    "bench", "Times loading the model and running it",
    R"(Inputs that are not fed are made up: floats are random in [0, 1), and integers are 1. A size that the
model leaves open is 1, unless --shape or a fed input sets it.

Examples:
  graphmill bench model.onnx
  graphmill bench model.onnx --shape image=8x3x224x224 --threads 1 --runs 100
  graphmill bench model.onnx --profile --trace trace.json
  graphmill bench bert.onnx --inputs batch.npz --json)",
    bench, add_bench_flags};

}  // namespace graphmill
