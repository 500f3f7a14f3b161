// Parallel loops on the process's one pool of threads.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <memory>

namespace graphmill {

constexpr int max_threads = 256;

// One caller's right to use up to count() threads, itself included. Not for concurrent or nested use.
class Workers {
 public:
  explicit Workers(int count);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers();

  int count() const { return count_; }

  // Calls body(task, slot) once for each task in [0, tasks), and allocates nothing. `slot` is below count()
  // and belongs to one thread for the whole call, so it can index scratch memory. Each slot starts on its own
  // contiguous share of the tasks, which keeps data in one core's cache from step to step, and then takes
  // from the others, so the caller can always finish alone. A single task runs without any hand-over.
  void parallel_for(std::int64_t tasks, absl::FunctionRef<void(std::int64_t task, int slot)> body);

  struct Job;

 private:
  int count_;
  std::unique_ptr<Job> job_;
};

}  // namespace graphmill
