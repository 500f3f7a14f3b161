#include "ops/data/supply.h"

#include <algorithm>
#include <bit>

#include "base/run_budget.h"
#include "ops/data/archive.h"
#include "ops/table.h"

namespace graphmill::data {
namespace {

constexpr size_t most_queued_elements = 32;
constexpr size_t most_queued_bytes = size_t{2} << 20;

size_t bytes_of(const Element& element) {
  size_t bytes = 0;
  for (const Tensor& component : element) {
    bytes += component.bytes();
    if (component.type != ElementType::string) continue;
    for (int64_t index = 0; index < component.size(); ++index) bytes += component.string_at(index).size();
  }
  return bytes;
}

bool depends_on_the_time_of_reading(const Dataset& dataset) {
  const auto is_unsettled = [](const Tensor& input) {
    return input.type == ElementType::handle && may_table_change(*input.as<HandleTarget*>());
  };
  return std::ranges::any_of(dataset.inputs, is_unsettled) ||
         std::ranges::any_of(dataset.attributes.as<DatasetAttributes>().graphs,
                             [](const Subgraph& function) { return reads_variables(*function); });
}

void transfer_outcome(Outcome& outcome, Archive& archive) {
  if (archive.holds(!outcome.element.empty())) archive.element(outcome.element);
  if (!archive.holds(outcome.error != nullptr)) return;
  std::string message;
  int64_t kind = 0;
  try {
    if (outcome.error) std::rethrow_exception(outcome.error);
  } catch (const Error& error) {
    message = error.what();
    kind = static_cast<int64_t>(error.kind());
  }
  archive.text(message);
  archive.count(kind, static_cast<int64_t>(ErrorKind::internal));
  outcome.error = std::make_exception_ptr(Error(static_cast<ErrorKind>(kind), message));
}

}  // namespace

Supply::Supply(std::shared_ptr<Dataset> dataset, State& model)
    : dataset_(std::move(dataset)), reader_(*dataset_, pipeline_) {
  pipeline_.prepare(model);
}

Supply::~Supply() {
  pipeline_.is_abandoned = true;
  stop_working();
}

Outcome Supply::produce() {
  Outcome outcome;
  try {
    if (!reader_.next(outcome.element)) outcome.element.clear();
  } catch (const Error& error) {
    is_torn_ = stops_run(error);
    // A read inside a function must not pass for the end of this dataset.
    const bool is_end = error.kind() == ErrorKind::end_of_data;
    outcome = {{},
               std::make_exception_ptr(Error(is_end ? ErrorKind::bad_input : error.kind(), error.what()))};
  } catch (...) {
    outcome = {{}, std::current_exception()};
  }
  return outcome;
}

// The elements must not depend on when they are made, so nothing else may hold one of the datasets either.
bool Supply::may_work_ahead() const {
  std::map<const Dataset*, int64_t> references = {{dataset_.get(), 1}};
  std::vector<const Dataset*> datasets = {dataset_.get()};
  for (size_t index = 0; index < datasets.size(); ++index) {
    for (const Dataset* child : datasets[index]->children()) {
      if (references[child]++ == 0) datasets.push_back(child);
    }
  }
  return std::ranges::none_of(datasets, [&](const Dataset* dataset) {
    return dataset->weak_from_this().use_count() > references[dataset] ||
           depends_on_the_time_of_reading(*dataset);
  });
}

void Supply::work_ahead() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_changed_.wait(lock, [&] {
      return must_stop_ || (queue_.size() < most_queued_elements && queued_bytes_ < most_queued_bytes);
    });
    if (must_stop_) return;
    is_producing_ = true;
    lock.unlock();
    Outcome outcome = produce();
    const size_t bytes = bytes_of(outcome.element);
    const bool is_last = outcome.element.empty();
    lock.lock();
    queue_.push_back(std::move(outcome));
    queued_bytes_ += bytes;
    is_producing_ = false;
    has_changed_.notify_one();
    if (is_last) return;
  }
}

void Supply::collect() {
  std::ranges::move(queue_, std::back_inserter(ready_));
  queue_.clear();
  queued_bytes_ = 0;
}

// After a fork. What the thread may have been using is made anew, and not destroyed.
void Supply::abandon_inherited_thread() {
  if (!std::exchange(process_, {}).is_inherited() || !thread_.joinable()) return;
  std::construct_at(&thread_);
  std::construct_at(&mutex_);
  std::construct_at(&has_changed_);
  made_on_demand_ = 0;
  if (!is_producing_.exchange(false)) return collect();
  std::construct_at(&queue_);
  std::construct_at(&reader_, *dataset_, pipeline_);
  is_torn_ = true;
}

void Supply::stop_working() {
  abandon_inherited_thread();
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    must_stop_ = true;
  }
  has_changed_.notify_one();
  thread_.join();
  must_stop_ = false;
  made_on_demand_ = 0;
  collect();
}

Outcome& Supply::peek(const Resources& resources) {
  abandon_inherited_thread();
  if (!ready_.empty()) return ready_.front();
  if (thread_.joinable() && resources.threads > 1) {
    std::unique_lock lock(mutex_);
    while (!has_changed_.wait_for(lock, std::chrono::milliseconds(50), [&] { return !queue_.empty(); })) {
      lock.unlock();
      stop_if_cancelled();
      lock.lock();
    }
    collect();
    lock.unlock();
    has_changed_.notify_one();
    if (ready_.back().element.empty()) stop_working();
    return ready_.front();
  }
  stop_working();
  if (!ready_.empty()) return ready_.front();
  if (is_torn_)
    fail(ErrorKind::bad_input,
         "a read was cancelled or cut short by a fork, so the iterator must be initialised again");
  // The model may have been compiled, and with other options, since the dataset was made.
  if (!std::exchange(has_started_, true)) pipeline_.prepare(resources.state);
  pipeline_.work_for(&resources);
  ready_.push_back(produce());
  pipeline_.work_for(nullptr);
  // The answer may change, as when the run that made the dataset ends, but is too slow to ask for each read.
  const bool asks = std::has_single_bit(++made_on_demand_);
  if (asks && resources.threads > 1 && !ready_.front().element.empty() && may_work_ahead())
    thread_ = std::thread(&Supply::work_ahead, this);
  return ready_.front();
}

void Supply::transfer(Archive& archive) {
  stop_working();
  if (is_torn_)
    fail(ErrorKind::bad_input,
         "a read was cancelled or cut short by a fork, so the position in the data is lost");
  transfer_with_memories(reader_, *dataset_, archive);
  Pipeline::Counters counters = pipeline_.counters();
  transfer_counters(counters, archive);
  pipeline_.set_counters(counters);
  ready_.resize(archive.length(ready_.size()));
  for (Outcome& outcome : ready_) transfer_outcome(outcome, archive);
}

}  // namespace graphmill::data
