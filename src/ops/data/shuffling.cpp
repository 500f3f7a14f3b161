// Datasets that draw random numbers, in the order in which TensorFlow draws them.
#include <Random123/philox.h>

#include "ops/data/archive.h"
#include "ops/data/dataset.h"

namespace graphmill {
namespace data {
namespace {

using Seeds = std::array<int64_t, 2>;

int64_t random_word(const Seeds& seeds, int64_t index) {
  const auto low = [](std::uint64_t value) { return static_cast<std::uint32_t>(value); };
  const auto high = [](std::uint64_t value) { return static_cast<std::uint32_t>(value >> 32); };
  return r123::Philox4x32()({{low(index / 4), high(index / 4), low(seeds[1]), high(seeds[1])}},
                            {{low(seeds[0]), high(seeds[0])}})[index % 4];
}

// The numbers of one pass. The inputs from `first` on are two seeds, and whether each pass has its own.
class Draws {
 public:
  Draws(Dataset& dataset, size_t first) {
    Dataset::Memory& memory = dataset.memory;
    if (memory.passes == 0)
      memory.seeds = {dataset.integer_at(first, "the seed"),
                      dataset.integer_at(first + 1, "the second seed")};
    seeds_ = memory.seeds;
    const int64_t used = 2 * memory.passes++;
    if (dataset.integer_at(first + 2, "the choice to reseed") != 0)
      seeds_ = {random_word(memory.seeds, used), random_word(memory.seeds, used + 1)};
  }

  int64_t next() { return random_word(seeds_, drawn_++); }
  void transfer(Archive& archive) {
    for (int64_t& seed : seeds_) archive.number(seed);
    archive.count(drawn_);
  }

 private:
  Seeds seeds_;
  int64_t drawn_ = 0;
};

class RandomCursor final : public Cursor {
 public:
  RandomCursor(Dataset& dataset, Pipeline& /*pipeline*/) : draws_(dataset, 0) {}

  bool next(Element& element) override {
    element = {Tensor::from_integers(ElementType::int64, {}, {draws_.next()})};
    return true;
  }
  void transfer(Archive& archive) override { draws_.transfer(archive); }

 private:
  Draws draws_;
};

// The buffer is a ring, which grows only before the first element leaves.
class ShuffleCursor final : public Cursor {
 public:
  ShuffleCursor(Dataset& dataset, Pipeline& pipeline)
      : input_(dataset.dataset_at(0), pipeline), draws_(dataset, 2) {
    // An unknown cardinality, which TensorFlow takes to mean all elements.
    constexpr int64_t unknown = -2;
    const bool takes_all = dataset.integer_at(1, "the buffer size") == unknown;
    capacity_ = takes_all ? INT64_MAX : dataset.integer_at(1, "the buffer size", 1);
  }

  bool next(Element& element) override {
    for (; held_ < capacity_ && input_.next(element); ++held_) {
      if (held_ == std::ssize(ring_)) ring_.emplace_back();
      at(held_) = std::move(element);
    }
    if (held_ == 0) return false;
    const int64_t chosen = draws_.next() % held_;
    element = std::move(at(chosen));
    if (chosen != 0) at(chosen) = std::move(at(0));
    first_ = (first_ + 1) % std::ssize(ring_);
    --held_;
    return true;
  }

  void transfer(Archive& archive) override {
    input_.transfer(archive);
    draws_.transfer(archive);
    held_ = archive.length(held_);
    archive.require(held_ <= capacity_);
    // With room for the element that takes the place of the last one to leave.
    if (archive.is_restoring()) ring_.resize(held_ + 1);
    for (int64_t index = 0; index < held_; ++index) archive.element(at(index));
  }

 private:
  Element& at(int64_t index) { return ring_[(first_ + index) % ring_.size()]; }

  Reader input_;
  Draws draws_;
  int64_t capacity_;
  std::vector<Element> ring_;
  int64_t first_ = 0;
  int64_t held_ = 0;
};

}  // namespace
}  // namespace data

using data::dataset_op;

constinit const Op ops::random_dataset =
    dataset_op<random_dataset, data::RandomCursor>("RandomDataset", 3, 3);
constinit const Op ops::shuffle_dataset =
    dataset_op<shuffle_dataset, data::ShuffleCursor>("ShuffleDataset", 5, 5);

}  // namespace graphmill
