// Makes calls one after another on a thread of its own, which starts with the first.
#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "base/fork.h"

namespace graphmill {

class CallQueue {
 public:
  CallQueue();
  CallQueue(const CallQueue&) = delete;
  CallQueue& operator=(const CallQueue&) = delete;
  // Waits for the calls. One of them may itself destroy the queue, and then makes the rest.
  ~CallQueue();

  // The call must not throw.
  void push(std::function<void()> call);

 private:
  void abandon_inherited_thread();

  struct Shared;

  std::shared_ptr<Shared> shared_;
  std::thread thread_;
  ProcessMark process_;
};

}  // namespace graphmill
