#include "api/session/call_queue.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

namespace graphmill {

struct CallQueue::Shared {
  // Empty once the queue is closed and has run dry.
  std::function<void()> next() {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return is_closed || !calls.empty(); });
    if (calls.empty()) return {};
    std::function<void()> call = std::move(calls.front());
    calls.pop_front();
    return call;
  }

  void serve() {
    while (const std::function<void()> call = next()) call();
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> calls;
  bool is_closed = false;
};

CallQueue::CallQueue() : shared_(std::make_shared<Shared>()) {}

CallQueue::~CallQueue() {
  abandon_inherited_thread();
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(shared_->mutex);
    shared_->is_closed = true;
  }
  shared_->changed.notify_one();
  if (thread_.get_id() == std::this_thread::get_id()) {
    shared_->serve();
    thread_.detach();
  } else {
    thread_.join();
  }
}

// The calls that were waiting are the parent's to make. The lost thread's reference keeps them from being
// destroyed.
void CallQueue::abandon_inherited_thread() {
  // It may hold calls, which are destroyed after the lock is released.
  std::shared_ptr<Shared> inherited;
  const std::lock_guard lock(brief_mutex_for(this));
  if (!process_.is_inherited()) return;
  std::construct_at(&thread_);
  inherited = std::exchange(shared_, std::make_shared<Shared>());
  process_ = {};
}

void CallQueue::push(std::function<void()> call) {
  abandon_inherited_thread();
  const std::lock_guard lock(shared_->mutex);
  if (!thread_.joinable()) thread_ = std::thread([shared = shared_] { shared->serve(); });
  shared_->calls.push_back(std::move(call));
  shared_->changed.notify_one();
}

}  // namespace graphmill
