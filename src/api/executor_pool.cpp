#include "api/executor_pool.h"

#include <absl/cleanup/cleanup.h>
#include "base/pages.h"

namespace graphmill {

std::vector<Tensor> ExecutorPool::run(State& state, std::span<const Tensor> feeds, RunOptions options) {
  options.limits = limits_;
  std::unique_ptr<Executor> executor = take();
  const absl::Cleanup afterwards = [&] { give_back(std::move(executor)); };
  return executor->run(state, feeds, options);
}

void ExecutorPool::clear() {
  std::unique_lock lock(mutex_);
  std::vector<std::unique_ptr<Executor>> idle = std::exchange(idle_, {});
  lock.unlock();
  idle.clear();
  return_free_pages();
}

// The latest to come back is the likeliest to be bound to the caller's shapes, and to be in its cache.
std::unique_ptr<Executor> ExecutorPool::take() {
  std::unique_lock lock(mutex_);
  if (idle_.empty()) {
    lock.unlock();
    return std::make_unique<Executor>(program_, threads_);
  }
  std::unique_ptr<Executor> executor = std::move(idle_.back());
  idle_.pop_back();
  return executor;
}

void ExecutorPool::give_back(std::unique_ptr<Executor> executor) {
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(executor));
}

}  // namespace graphmill
