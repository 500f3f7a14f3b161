// Runs a program's streams side by side. Each thread, the caller's too, is a lane: it takes the steps of its
// streams in the program's order, so no lane ever waits for a step that is stuck behind its own.
#pragma once

#include <atomic>
#include <condition_variable>
#include <thread>

#include "plan/program.h"

namespace graphmill {

// The lane of each stream, using at most that many threads. Lane 0 is the caller.
std::vector<int> lanes_of_streams(const Program& program, int threads);

class StreamThreads {
 public:
  StreamThreads(const Program& program, std::span<const int> lanes);

  // Returns when all lanes are at rest. The first error stops them, and is thrown here. `is_cancelled` may be
  // unset, and is asked on this thread only.
  void run(absl::FunctionRef<void(int step)> run_step, const std::function<bool()>& is_cancelled);
  // For a kernel on that lane, during a run.
  bool should_stop(int lane);

 private:
  struct Turn {
    int step = 0;
    // Steps of other lanes.
    std::vector<int> waits;
    bool is_awaited = false;
  };

  void serve(const std::stop_token& stop, int lane);
  void run_lane(int lane);
  void take_turns(int lane);
  void await(int lane, absl::FunctionRef<bool()> condition);

  std::vector<std::vector<Turn>> turns_;
  std::vector<int> lanes_of_steps_;
  const absl::FunctionRef<void(int)>* run_step_ = nullptr;
  const std::function<bool()>* is_cancelled_ = nullptr;
  std::atomic<bool> has_failed_ = false;
  std::atomic<bool> was_cancelled_ = false;

  // Guards the rest.
  std::mutex mutex_;
  std::condition_variable_any changed_;
  uint64_t runs_ = 0;
  int busy_threads_ = 0;
  // For each lane, its latest awaited step that has ended.
  std::vector<int> ended_;
  std::exception_ptr failure_;
  // Last, so that they are joined first.
  std::vector<std::jthread> threads_;
};

}  // namespace graphmill
