// Datasets that call a function on each element.
#include <algorithm>

#include "ops/data/archive.h"
#include "ops/data/pipeline.h"

namespace graphmill {
namespace data {
namespace {

class CallingCursor : public Cursor {
 public:
  CallingCursor(Dataset& dataset, Pipeline& pipeline, size_t first_capture = 1)
      : pipeline_(pipeline),
        input_(dataset.dataset_at(0), pipeline),
        function_(dataset.function()),
        captures_(std::span(dataset.inputs).subspan(first_capture)) {}

  void transfer(Archive& archive) override { input_.transfer(archive); }

 protected:
  Element call(const Element& element) { return pipeline_.call(function_, element, captures_); }

  bool accepts(const Element& element) {
    const Element verdict = call(element);
    if (verdict.size() != 1 || verdict[0].type != ElementType::boolean || verdict[0].size() != 1)
      fail(ErrorKind::bad_model, "a dataset's predicate must give one bool");
    return *verdict[0].as<bool>();
  }

  Pipeline& pipeline_;
  Reader input_;
  const Subgraph& function_;
  std::span<const Tensor> captures_;
};

class MapCursor final : public CallingCursor {
 public:
  using CallingCursor::CallingCursor;

  bool next(Element& element) override {
    if (!input_.next(element)) return false;
    element = call(element);
    return true;
  }
};

class FilterCursor final : public CallingCursor {
 public:
  using CallingCursor::CallingCursor;

  bool next(Element& element) override {
    while (input_.next(element)) {
      if (accepts(element)) return true;
    }
    return false;
  }
};

class TakeWhileCursor final : public CallingCursor {
 public:
  using CallingCursor::CallingCursor;

  bool next(Element& element) override { return input_.next(element) && accepts(element); }
};

class ScanCursor final : public CallingCursor {
 public:
  ScanCursor(Dataset& dataset, Pipeline& pipeline) : CallingCursor(dataset, pipeline, 2) {
    const size_t count = dataset.integer_at(1, "the number of states", 1);
    if (count > captures_.size()) fail(ErrorKind::bad_model, "a ScanDataset lacks some of its states");
    states_.assign(captures_.begin(), captures_.begin() + count);
    captures_ = captures_.subspan(count);
  }

  bool next(Element& element) override {
    if (!input_.next(element)) return false;
    element.insert(element.begin(), states_.begin(), states_.end());
    const Element results = call(element);
    if (results.size() <= states_.size())
      fail(ErrorKind::bad_model, "a scan's function gives too few results");
    std::copy_n(results.begin(), states_.size(), states_.begin());
    element.assign(results.begin() + states_.size(), results.end());
    return true;
  }

  void transfer(Archive& archive) override {
    input_.transfer(archive);
    archive.element(states_);
  }

 private:
  Element states_;
};

class InterleaveCursor final : public CallingCursor {
 public:
  InterleaveCursor(Dataset& dataset, Pipeline& pipeline)
      : CallingCursor(dataset, pipeline, 3),
        cycle_length_(dataset.integer_at(1, "the cycle length", 1)),
        block_length_(dataset.integer_at(2, "the block length", 1)) {}

  bool next(Element& element) override {
    while (true) {
      if (turn_ == std::ssize(cycle_)) cycle_.emplace_back();
      std::unique_ptr<Inner>& inner = cycle_[turn_];
      if (inner) {
        if (inner->reader.next(element)) break;
        inner = nullptr;
        --open_count_;
      } else if (input_.next(element)) {
        inner = open(std::move(element));
        continue;
      } else if (open_count_ == 0) {
        return false;
      } else if (turn_ + 1 == std::ssize(cycle_)) {
        // The places from here on will stay empty.
        cycle_length_ = turn_ + 1;
      }
      pass_turn();
    }
    if (++given_in_block_ >= block_length_) pass_turn();
    return true;
  }

  // An inner dataset is made again, from its element and with the random numbers that it had.
  void transfer(Archive& archive) override {
    input_.transfer(archive);
    archive.count(given_in_block_, block_length_);
    cycle_.resize(archive.length(cycle_.size()));
    archive.count(turn_, std::min(std::ssize(cycle_), cycle_length_ - 1));
    for (std::unique_ptr<Inner>& inner : cycle_) {
      if (!archive.holds(inner != nullptr)) continue;
      if (reads_variables(*function_))
        fail(ErrorKind::unsupported, "a position inside a dataset made from variables cannot be saved");
      Element element = inner ? inner->element : Element();
      Pipeline::Counters counters = inner ? inner->counters : Pipeline::Counters();
      archive.element(element);
      transfer_counters(counters, archive);
      if (!inner) {
        pipeline_.set_counters(counters);
        inner = open(std::move(element));
      }
      transfer_with_memories(inner->reader, required_dataset(inner->dataset), archive);
    }
  }

 private:
  struct Inner {
    Element element;
    Pipeline::Counters counters;
    Tensor dataset;
    Reader reader;
  };

  std::unique_ptr<Inner> open(Element element) {
    Pipeline::Counters counters = pipeline_.counters();
    const Element results = call(element);
    if (results.size() != 1) fail(ErrorKind::bad_model, "the function must give one dataset");
    Reader reader(required_dataset(results[0]), pipeline_);
    ++open_count_;
    return std::make_unique<Inner>(
        Inner{std::move(element), std::move(counters), results[0], std::move(reader)});
  }

  void pass_turn() {
    given_in_block_ = 0;
    turn_ = (turn_ + 1) % cycle_length_;
  }

  int64_t cycle_length_;
  int64_t block_length_;
  // It grows as its places get their first turn.
  std::vector<std::unique_ptr<Inner>> cycle_;
  int64_t turn_ = 0;
  int64_t given_in_block_ = 0;
  int64_t open_count_ = 0;
};

}  // namespace
}  // namespace data

using data::dataset_op;

constinit const Op ops::map_dataset = dataset_op<map_dataset, data::MapCursor>("MapDataset", 1, any_number);
constinit const Op ops::filter_dataset =
    dataset_op<filter_dataset, data::FilterCursor>("FilterDataset", 1, any_number);
constinit const Op ops::take_while_dataset =
    dataset_op<take_while_dataset, data::TakeWhileCursor>("TakeWhileDataset", 1, any_number);
constinit const Op ops::scan_dataset =
    dataset_op<scan_dataset, data::ScanCursor>("ScanDataset", 3, any_number);
constinit const Op ops::interleave_dataset =
    dataset_op<interleave_dataset, data::InterleaveCursor>("InterleaveDataset", 3, any_number);

}  // namespace graphmill
