// The elements of one pass over a dataset, made on demand or ahead of time by a thread of its own.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <thread>

#include "base/fork.h"
#include "ops/data/pipeline.h"

namespace graphmill::data {

// An element, an error, or else the end.
struct Outcome {
  Element element;
  std::exception_ptr error;
};

// Its owner calls one method at a time.
class Supply {
 public:
  Supply(std::shared_ptr<Dataset> dataset, State& model);
  ~Supply();

  const std::shared_ptr<Dataset>& dataset() const { return dataset_; }
  // The next outcome, which stays the next until it is dropped.
  Outcome& peek(const Resources& resources);
  void drop() { ready_.pop_front(); }
  void transfer(Archive& archive);

 private:
  Outcome produce();
  bool may_work_ahead() const;
  void work_ahead();
  void collect();
  void stop_working();
  void abandon_inherited_thread();

  std::shared_ptr<Dataset> dataset_;
  // While there is a thread, only it touches these two and the datasets' memories.
  Pipeline pipeline_;
  Reader reader_;

  std::deque<Outcome> ready_;
  bool has_started_ = false;
  std::uint64_t made_on_demand_ = 0;
  // A read was cancelled half way, which loses elements.
  bool is_torn_ = false;
  std::thread thread_;
  ProcessMark process_;
  // The thread is between the start of an element and its place in the queue.
  std::atomic<bool> is_producing_ = false;

  // Guards the rest. The owner takes all of the queue at once, so that the thread is woken rarely.
  std::mutex mutex_;
  std::condition_variable has_changed_;
  std::deque<Outcome> queue_;
  size_t queued_bytes_ = 0;
  bool must_stop_ = false;
};

}  // namespace graphmill::data
