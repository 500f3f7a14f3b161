// When each step ran, as Chrome trace events, which Perfetto opens.
#pragma once

#include <chrono>

#include "runtime/step_observer.h"

namespace graphmill {

// Goes in RunOptions::observer. The program must outlive it, and its runs must not overlap.
class Trace final : public StepObserver {
 public:
  // Each step of a subprogram is recorded this often for each run of a step of the root program.
  static constexpr int max_trips = 100;
  // After so many events, steps of subprograms are left out and the trace is full.
  static constexpr size_t max_events = 100'000;

  struct Event {
    const Step* step = nullptr;
    // Since the trace began.
    std::chrono::nanoseconds start{};
    std::chrono::nanoseconds end{};
    // How many runs of its subprograms' steps have no event.
    int64_t omitted_steps = 0;
  };

  explicit Trace(const Program& program);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace() override;

  void before(const ProgramRun& run, const Step& step, const KernelContext& context) override;
  void after(const ProgramRun& run, const Step& step, const KernelContext& context) override;

  bool is_full() const;
  // In the order of their starts, so a step comes before those of its subprograms.
  const std::vector<Event>& events(int stream) const;

  const Program& program;

 private:
  struct Recorder;
  std::unique_ptr<Recorder> recorder_;
};

}  // namespace graphmill
