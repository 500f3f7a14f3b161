// Datasets that pass on the elements of others as they are.
#include "base/run_budget.h"
#include "ops/data/archive.h"
#include "ops/data/recorder.h"

namespace graphmill {
namespace data {
namespace {

// For (dataset, count, ...), where the position is the input's and one number.
class CountingCursor : public Cursor {
 public:
  CountingCursor(Dataset& dataset, Pipeline& pipeline)
      : input_(dataset.dataset_at(0), pipeline), count_(dataset.integer_at(1, "the count")) {}

  void transfer(Archive& archive) override {
    input_.transfer(archive);
    archive.count(done_);
  }

 protected:
  bool is_below_count() const { return count_ < 0 || done_ < count_; }
  bool read(Element& element) {
    if (!input_.next(element)) return false;
    ++done_;
    return true;
  }

  Reader input_;
  int64_t count_;
  int64_t done_ = 0;
};

class TakeCursor final : public CountingCursor {
 public:
  using CountingCursor::CountingCursor;

  bool next(Element& element) override { return is_below_count() && read(element); }

  void transfer_version_1(Archive& archive) override {
    transfer(archive);
    archive.endless_passes.reset();
  }
};

class SkipCursor final : public CountingCursor {
 public:
  using CountingCursor::CountingCursor;

  bool next(Element& element) override {
    if (count_ < 0) return false;
    while (is_below_count()) {
      if (!read(element)) return false;
    }
    return input_.next(element);
  }
};

class RepeatCursor final : public CountingCursor {
 public:
  using CountingCursor::CountingCursor;

  bool next(Element& element) override {
    for (; is_below_count(); ++done_) {
      const bool is_first = std::exchange(is_at_start_, false);
      if (input_.next(element)) return true;
      // An empty dataset would otherwise be repeated for ever.
      if (is_first && count_ < 0) break;
      input_.restart();
      is_at_start_ = true;
    }
    return false;
  }

  void transfer(Archive& archive) override {
    CountingCursor::transfer(archive);
    is_at_start_ = archive.holds(is_at_start_);
  }

  void transfer_version_1(Archive& archive) override {
    transfer(archive);
    archive.endless_passes = count_ < 0 ? std::optional(done_) : std::nullopt;
  }

 private:
  bool is_at_start_ = true;
};

class ShardCursor final : public CountingCursor {
 public:
  ShardCursor(Dataset& dataset, Pipeline& pipeline)
      : CountingCursor(dataset, pipeline), index_(dataset.integer_at(2, "the index", 0)) {
    if (index_ >= count_) fail(ErrorKind::bad_model, "there is no shard {} of {}", index_, count_);
  }

  bool next(Element& element) override {
    while (read(element)) {
      if ((done_ - 1) % count_ == index_) return true;
    }
    return false;
  }

 private:
  int64_t index_;
};

class CountedCursor final : public CountingCursor {
 public:
  using CountingCursor::CountingCursor;

  bool next(Element& element) override {
    constexpr int64_t unknown = -2;
    const bool has_element = read(element);
    if (has_element ? count_ < 0 || done_ <= count_ : done_ == count_ || count_ == unknown)
      return has_element;
    fail(ErrorKind::bad_model, "the dataset has {}{} elements, which is not the number asserted",
         has_element ? "at least " : "", done_);
  }
};

// Only a whole pass fills the cache.
class CacheCursor final : public Cursor {
 public:
  CacheCursor(Dataset& dataset, Pipeline& pipeline)
      : input_(dataset.dataset_at(0), pipeline, Recorder::one_mark),
        memory_(dataset.memory),
        is_filling_(!memory_.is_cached) {}

  bool next(Element& element) override {
    if (!is_filling_) {
      if (!memory_.is_cached || given_ >= std::ssize(memory_.cache->elements)) return false;
      element = memory_.cache->elements[given_++];
      return true;
    }
    if (Outcome outcome; input_.next(outcome)) {
      element = seen_.emplace_back(std::move(outcome.element));
      return true;
    }
    if (!memory_.is_cached) keep_cache();
    return false;
  }

  void transfer(Archive& archive) override {
    is_filling_ = archive.holds(is_filling_);
    archive.count(given_);
    input_.transfer_all(archive, seen_);
  }

  void transfer_version_1(Archive& archive) override {
    input_.reader().transfer(archive);
    is_filling_ = archive.holds(is_filling_);
    archive.count(given_);
    if (archive.is_complete()) archive.elements(seen_);
    if (archive.is_restoring()) input_.inherit_all(seen_);
  }

 private:
  void keep_cache() {
    Archive recipe;
    input_.transfer_all(recipe, seen_);
    memory_.cache = std::make_shared<Cache>(Cache{std::move(seen_), recipe.take_saved()});
    memory_.is_cached = true;
    ++memory_.cache_version;
  }

  Recorder input_;
  Dataset::Memory& memory_;
  bool is_filling_;
  int64_t given_ = 0;
  std::vector<Element> seen_;
};

class LenientCursor final : public Cursor {
 public:
  LenientCursor(Dataset& dataset, Pipeline& pipeline) : input_(dataset.dataset_at(0), pipeline) {}

  bool next(Element& element) override {
    // Some errors come again on every try.
    constexpr int max_errors_in_a_row = 100'000;
    for (int errors = 1;; ++errors) {
      try {
        return input_.next(element);
      } catch (const Error& error) {
        if (!is_about_element(error) || errors == max_errors_in_a_row) throw;
      }
    }
  }
  void transfer(Archive& archive) override { input_.transfer(archive); }

 private:
  Reader input_;
};

// For datasets whose inputs are all datasets.
class JoiningCursor : public Cursor {
 public:
  JoiningCursor(Dataset& dataset, Pipeline& pipeline) {
    for (const Tensor& input : dataset.inputs) inputs_.emplace_back(required_dataset(input), pipeline);
  }

  void transfer(Archive& archive) override {
    for (Reader& input : inputs_) input.transfer(archive);
  }

 protected:
  std::vector<Reader> inputs_;
};

class ZipCursor final : public JoiningCursor {
 public:
  using JoiningCursor::JoiningCursor;

  // Every input moves on even if one fails, so that they stay aligned.
  bool next(Element& element) override {
    element.clear();
    std::exception_ptr first_error;
    bool has_ended = false;
    for (Reader& input : inputs_) {
      try {
        has_ended = !input.next(part_);
      } catch (const Error& error) {
        if (stops_run(error)) throw;
        if (!first_error) first_error = std::current_exception();
      }
      if (has_ended) break;
      for (Tensor& component : part_) element.push_back(std::move(component));
    }
    if (first_error) std::rethrow_exception(first_error);
    return !has_ended;
  }

 private:
  Element part_;
};

class ConcatenateCursor final : public JoiningCursor {
 public:
  using JoiningCursor::JoiningCursor;

  bool next(Element& element) override { return inputs_[0].next(element) || inputs_[1].next(element); }
};

}  // namespace
}  // namespace data

using data::dataset_op;

constinit const Op ops::take_dataset =
    dataset_op<take_dataset, data::TakeCursor>({.name = "TakeDataset",
                                                .summary = "The first elements. A negative count takes all.",
                                                .inputs = "dataset, count",
                                                .movement = Movement::picks});
constinit const Op ops::skip_dataset = dataset_op<skip_dataset, data::SkipCursor>(
    {.name = "SkipDataset",
     .summary = "All but the first elements. A negative count skips all.",
     .inputs = "dataset, count",
     .movement = Movement::picks});
constinit const Op ops::repeat_dataset = dataset_op<repeat_dataset, data::RepeatCursor>(
    {.name = "RepeatDataset",
     .summary = "The elements that many times. A negative count means no end.",
     .inputs = "dataset, count",
     .movement = Movement::picks});
constinit const Op ops::shard_dataset = dataset_op<shard_dataset, data::ShardCursor>(
    {.name = "ShardDataset",
     .summary = "One element in every `shards`, from `index` on.",
     .inputs = "dataset, shards, index",
     .movement = Movement::picks});
constinit const Op ops::counted_dataset = dataset_op<counted_dataset, data::CountedCursor>(
    {.name = "CountedDataset",
     .summary = "The same elements, or an error if they are not that many.",
     .inputs = "dataset, count",
     .movement = Movement::picks});
constinit const Op ops::cache_dataset = dataset_op<cache_dataset, data::CacheCursor>(
    {.name = "CacheDataset",
     .summary = "The same elements, kept in memory after the first pass.",
     .inputs = "dataset",
     .movement = Movement::picks});
constinit const Op ops::lenient_dataset = dataset_op<lenient_dataset, data::LenientCursor>(
    {.name = "LenientDataset",
     .summary = "Leaves out the elements that are bad input.",
     .inputs = "dataset",
     .movement = Movement::picks});
constinit const Op ops::zip_dataset = dataset_op<zip_dataset, data::ZipCursor>(
    {.name = "ZipDataset",
     .summary = "Joins the components of one element from each dataset.",
     .inputs = "first, others..."});
constinit const Op ops::concatenate_dataset = dataset_op<concatenate_dataset, data::ConcatenateCursor>(
    {.name = "ConcatenateDataset",
     .summary = "The elements of one dataset, then those of the other.",
     .inputs = "first, second"});

}  // namespace graphmill
