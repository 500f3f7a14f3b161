// Lets a caller stop long work on its thread. Loops find the caller's request without being handed it.
#pragma once

#include <functional>

#include "base/run_context.h"

namespace graphmill {

// Is in force on its thread for as long as it lives. Once the answer has been yes it stays so, so code that
// takes a failure for a reason to try something else is stopped by the next check.
class Cancellation {
 public:
  // `is_requested` is asked often, on this thread only, and must outlive this. If it is unset, whatever was
  // in force stays so.
  explicit Cancellation(const std::function<bool()>& is_requested);
  explicit Cancellation(std::function<bool()>&&) = delete;
  Cancellation(const Cancellation&) = delete;
  Cancellation& operator=(const Cancellation&) = delete;
  ~Cancellation();

  // What is in force on this thread, postponed or not. Unset if nothing is.
  static const std::function<bool()>& question();
  // Fails with the kind `cancelled` if the caller has asked for that.
  static void check() {
    if (run_context.heeded != nullptr) run_context.heeded->ask();
  }
  // Makes `check` pass until the innermost Cancellation ends, for work that must not be left half done.
  static void postpone() { run_context.heeded = nullptr; }
  // For where waiting could be for ever, as between the trips of a loop.
  static void check_even_if_postponed() {
    if (run_context.cancellation != nullptr) run_context.cancellation->ask();
  }

 private:
  void ask();

  const std::function<bool()>& is_requested_;
  bool was_requested_ = false;
  Cancellation* outer_current_ = run_context.cancellation;
  Cancellation* outer_heeded_ = run_context.heeded;
};

}  // namespace graphmill
