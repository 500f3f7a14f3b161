// Enforces a run's limits. A budget is current on each thread that works for the run, so allocations and long
// loops find it without being handed it.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include "base/cancellation.h"
#include "base/error.h"
#include "base/run_limits.h"

namespace graphmill {

// Memory that is counted may outlive the run, as a result does, and then keeps the budget alive.
class RunBudget : public std::enable_shared_from_this<RunBudget> {
 public:
  // Starts the clock.
  explicit RunBudget(const RunLimits& limits);

  // Null where no limit is in force.
  static RunBudget* current() { return run_context.budget; }
  // Makes a budget, or none, current on this thread.
  class Scope {
   public:
    explicit Scope(RunBudget* budget) : outer_(std::exchange(run_context.budget, budget)) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { run_context.budget = outer_; }

   private:
    RunBudget* outer_;
  };

  void check_time();
  // Moves the deadline on, once, so that a run that has begun to update variables can finish.
  void allow_for_updates() { is_updating_.store(true, std::memory_order_relaxed); }

  bool limits_memory() const { return limits_.memory_bytes.has_value(); }
  bool has_room_for(size_t bytes) const {
    return bytes <= limits_.memory_bytes.value_or(SIZE_MAX) - used_bytes_;
  }
  // Fails if the limit would be passed.
  void charge(size_t bytes);
  void refund(size_t bytes) { used_bytes_ -= bytes; }

  // Whether a limit has failed the run.
  bool is_spent() const { return is_spent_; }

 private:
  RunLimits limits_;
  double start_seconds_;
  std::atomic<size_t> used_bytes_ = 0;
  std::atomic<bool> is_updating_ = false;
  std::atomic<bool> is_spent_ = false;
};

// Counts memory against the current budget, if there is one, for as long as it lives.
class MemoryCharge {
 public:
  explicit MemoryCharge(size_t bytes);
  MemoryCharge(MemoryCharge&& other) noexcept = default;
  MemoryCharge& operator=(MemoryCharge&&) = delete;
  ~MemoryCharge() {
    if (budget_) budget_->refund(bytes_);
  }

 private:
  std::shared_ptr<RunBudget> budget_;
  size_t bytes_;
};

// What a block from allocate_bytes counts as, with the allocator's and the owner's share.
constexpr size_t block_cost(size_t bytes) {
  return bytes + 128;
}

// For memory that is held until the run ends.
void charge_until_run_ends(size_t bytes);

// Fails if the time limit has passed, or the caller has cancelled. For the outer loops of any long work.
inline void check_run_time() {
  if (RunBudget* budget = RunBudget::current()) budget->check_time();
  Cancellation::check();
}

// The same even once the run has begun to update variables. For work that may never end, such as a loop.
inline void stop_if_cancelled() {
  if (RunBudget* budget = RunBudget::current()) budget->check_time();
  Cancellation::check_even_if_postponed();
}

// Whether the error ends the whole run, so that nothing may skip it or go on after it.
bool stops_run(const Error& error);

// For a catch block: throws again with "context: " before an Error's message. A failed allocation becomes an
// Error first.
[[noreturn]] void rethrow_in(std::string_view context);

// From "512M", "1.5GiB" or "4096", in powers of 1,024. Unset for any other form, and for zero.
std::optional<size_t> parse_memory_limit(std::string_view text);
// Unset unless the text is a positive number.
std::optional<double> parse_time_limit(std::string_view text);

}  // namespace graphmill
