#include "runtime/stream_threads.h"

#include <algorithm>
#include <utility>

namespace graphmill {
namespace {

constexpr int caller = 0;
// How often a waiting caller asks whether the run is cancelled.
constexpr std::chrono::milliseconds poll_interval(5);

}  // namespace

std::vector<int> lanes_of_streams(const Program& program, int threads) {
  std::vector<int> lanes;
  lanes.reserve(program.streams.size());
  int wishes = 0;
  for (const Stream& stream : program.streams)
    lanes.push_back(stream.wants_thread && threads > 1 ? ++wishes % threads : caller);
  return lanes;
}

StreamThreads::StreamThreads(const Program& program, std::span<const int> lanes)
    : turns_(std::ranges::max(lanes) + 1), ended_(turns_.size()) {
  for (int index = 0; index < std::ssize(program.steps); ++index) {
    const Step& step = program.steps[index];
    const int lane = lanes_of_steps_.emplace_back(lanes[step.stream]);
    Turn& turn = turns_[lane].emplace_back(Turn{index});
    for (const int before : step.waits) {
      if (lanes_of_steps_[before] == lane) continue;
      turn.waits.push_back(before);
      std::ranges::lower_bound(turns_[lanes_of_steps_[before]], before, {}, &Turn::step)->is_awaited = true;
    }
  }
  for (int lane = 1; lane < std::ssize(turns_); ++lane)
    threads_.emplace_back([this, lane](const std::stop_token& stop) { serve(stop, lane); });
}

void StreamThreads::run(absl::FunctionRef<void(int)> run_step, const std::function<bool()>& is_cancelled) {
  {
    const std::lock_guard lock(mutex_);
    run_step_ = &run_step;
    is_cancelled_ = &is_cancelled;
    has_failed_ = was_cancelled_ = false;
    std::ranges::fill(ended_, absent);
    busy_threads_ = static_cast<int>(threads_.size());
    ++runs_;
  }
  changed_.notify_all();
  run_lane(caller);
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return busy_threads_ == 0; });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

bool StreamThreads::should_stop(int lane) {
  if (lane == caller && *is_cancelled_ && (*is_cancelled_)()) was_cancelled_ = true;
  return has_failed_ || was_cancelled_;
}

void StreamThreads::serve(const std::stop_token& stop, int lane) {
  std::unique_lock lock(mutex_);
  for (uint64_t served = 0; changed_.wait(lock, stop, [&] { return runs_ > served; }); ++served) {
    lock.unlock();
    run_lane(lane);
    lock.lock();
    if (--busy_threads_ == 0) changed_.notify_all();
  }
}

void StreamThreads::run_lane(int lane) {
  try {
    take_turns(lane);
    // The caller stays to pass a cancellation on.
    if (lane == caller) await(lane, [&] { return busy_threads_ == 0; });
  } catch (...) {
    const std::lock_guard lock(mutex_);
    if (!failure_) failure_ = std::current_exception();
    has_failed_ = true;
    changed_.notify_all();
  }
}

void StreamThreads::take_turns(int lane) {
  for (const Turn& turn : turns_[lane]) {
    for (const int before : turn.waits)
      await(lane, [&] { return ended_[lanes_of_steps_[before]] >= before; });
    if (has_failed_) return;
    (*run_step_)(turn.step);
    if (!turn.is_awaited) continue;
    const std::lock_guard lock(mutex_);
    ended_[lane] = turn.step;
    changed_.notify_all();
  }
}

// Also returns once a lane has failed.
void StreamThreads::await(int lane, absl::FunctionRef<bool()> condition) {
  const auto is_over = [&] { return has_failed_ || condition(); };
  std::unique_lock lock(mutex_);
  while (lane == caller && *is_cancelled_ && !changed_.wait_for(lock, poll_interval, is_over)) {
    lock.unlock();
    should_stop(lane);
    lock.lock();
  }
  changed_.wait(lock, is_over);
}

}  // namespace graphmill
