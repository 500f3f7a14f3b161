// The "forest" family. A walk down a tree is a chain of dependent loads and unpredictable choices, so several
// walks advance together, without branches. Votes count in the order of the trees, whatever the threads do.
#include "ops/ml/forest.h"

#include <algorithm>
#include <cmath>

#include "engines/vector/loop_nest.h"
#include "engines/vector/offers.h"

namespace graphmill::vector {
namespace {

constexpr int walks = 8;
// Each tree serves this many rows while it is in the cache.
constexpr int64_t block_rows = 512;
constexpr std::uint32_t nan_is_low_bit = 1U << 31;

template <typename T>
class ForestKernel final : public Kernel {
 public:
  ForestKernel(const Node& node, Packer& packer)
      : attributes_(node.attributes<ForestAttributes>()), trees_(node.input(1).constant()->size()) {
    // A spare branch gives finished walks something to read, even where no tree has one.
    const size_t vote_offset = align_up((node.input(3).constant()->size() + 1) * sizeof(Branch));
    const size_t root_offset = vote_offset + align_up(node.input(5).constant()->size() * sizeof(Vote));
    const size_t end_offset = root_offset + align_up(trees_ * sizeof(int32_t));
    const size_t bytes = end_offset + sizeof(int64_t);
    const auto point_into = [&](void* memory) {
      auto* start = static_cast<std::byte*>(memory);
      branches_ = reinterpret_cast<Branch*>(start);
      votes_ = reinterpret_cast<Vote*>(start + vote_offset);
      roots_ = reinterpret_cast<int32_t*>(start + root_offset);
      features_ = reinterpret_cast<int64_t*>(start + end_offset);
    };
    memory_ = packer.pack(bytes, [&](void* memory) {
      std::fill_n(static_cast<std::byte*>(memory), bytes, std::byte{});
      point_into(memory);
      fill(node);
    });
    point_into(memory_.get());
  }

  size_t scratch_bytes(const KernelContext& context) const override {
    return context.output().shape[0] * row_totals() * sizeof(double);
  }

  void run(KernelContext& context) const override {
    const TensorView& x = context.input(0);
    require_features(x, *features_);
    constexpr int64_t walk_cost = 100;
    for_each_range(*context.workers, x.shape[0], trees_ * walk_cost, [&](int64_t begin, int64_t end) {
      for (; begin < end; begin += block_rows) run_block(context, begin, std::min(block_rows, end - begin));
    });
  }

 private:
  struct Branch {
    T threshold;
    std::uint32_t feature;
    // High, then low, so that the comparison is the index.
    int32_t children[2];
  };
  struct Vote {
    T weight;
    // Twice the place among a row's totals, plus 1 at the end of a leaf.
    std::uint32_t place;
  };

  // The first takes the votes that count for nothing.
  int64_t row_totals() const { return attributes_.targets + 1; }

  void fill(const Node& node) {
    const ForestTables tables(*node.input(1).constant(), *node.input(2).constant(), *node.input(4).constant(),
                              attributes_.targets);
    const T* thresholds = node.input(3).constant()->as<T>();
    const T* weights = node.input(5).constant()->as<T>();
    for (size_t index = 0; index < tables.branches.size(); ++index) {
      const auto [feature, nan_is_low, low, high] = tables.branches[index];
      branches_[index] = {thresholds[index], feature | (nan_is_low != 0 ? nan_is_low_bit : 0), {high, low}};
    }
    for (size_t index = 0; index < tables.votes.size(); ++index) {
      const auto [target, ends_leaf] = tables.votes[index];
      votes_[index] = {weights[index],
                       (2 * (static_cast<std::uint32_t>(target) + 1)) + (ends_leaf != 0 ? 1 : 0)};
    }
    std::ranges::copy(tables.roots, roots_);
    *features_ = tables.features;
  }

  template <bool has_nan>
  void descend(const T* const* rows, int32_t* places) const {
    for (int32_t all_done = 0; all_done == 0;) {
      all_done = -1;
#pragma GCC unroll 8
      for (int walk = 0; walk < walks; ++walk) {
        const int32_t done = places[walk] >> 31;
        const Branch& branch = branches_[static_cast<std::uint32_t>(places[walk] & ~done)];
        const T value = rows[walk][branch.feature & ~nan_is_low_bit];
        unsigned is_low = value <= branch.threshold;
        if (has_nan) is_low |= static_cast<unsigned>(std::isnan(value)) & (branch.feature >> 31);
        places[walk] = (places[walk] & done) | (branch.children[is_low] & ~done);
        all_done &= places[walk] >> 31;
      }
    }
  }

  void count_votes(int32_t leaf, double* totals) const {
    for (const Vote* vote = votes_ + ~leaf;; ++vote) {
      double& total = totals[vote->place / 2];
      total = attributes_.fold == VoteFold::sum ? total + vote->weight
                                                : fold_vote(attributes_.fold, total, vote->weight);
      if (vote->place % 2 != 0) return;
    }
  }

  // Walks are taken tree by tree, so those of a large block share a tree, and those of a small one a row.
  void run_block(const KernelContext& context, int64_t first_row, int64_t row_count) const {
    const int64_t features = context.input(0).shape[1];
    const T* x = context.input(0).as<T>() + (first_row * features);
    double* totals = reinterpret_cast<double*>(context.scratch) + (first_row * row_totals());
    std::fill_n(totals, row_count * row_totals(), empty_fold(attributes_.fold));
    const bool has_nan =
        std::any_of(x, x + (row_count * features), [](T value) { return std::isnan(value); });
    for (int64_t tree = 0, row = 0; tree < trees_;) {
      const T* rows[walks];
      double* results[walks];
      int32_t places[walks];
      int count = 0;
      for (; count < walks && tree < trees_; ++count) {
        rows[count] = x + (row * features);
        results[count] = totals + (row * row_totals());
        places[count] = roots_[tree];
        if (++row == row_count) {
          row = 0;
          ++tree;
        }
      }
      for (int idle = count; idle < walks; ++idle) {
        rows[idle] = x;
        places[idle] = -1;
      }
      has_nan ? descend<true>(rows, places) : descend<false>(rows, places);
      for (int walk = 0; walk < count; ++walk) count_votes(places[walk], results[walk]);
    }
    T* y = context.output().as<T>() + (first_row * attributes_.targets);
    for (int64_t row = 0; row < row_count; ++row, totals += row_totals()) {
      for (int64_t target = 1; target < row_totals(); ++target)
        *y++ = static_cast<T>(finish_fold(attributes_.fold, totals[target]));
    }
  }

  ForestAttributes attributes_;
  int64_t trees_;
  std::shared_ptr<void> memory_;
  Branch* branches_ = nullptr;
  Vote* votes_ = nullptr;
  int32_t* roots_ = nullptr;
  int64_t* features_ = nullptr;
};

}  // namespace

void offer_forest(const Node& node, std::vector<Offer>& offers) {
  if (!node.is(ops::forest) || node.attributes<ForestAttributes>().targets >= largest_symbol_value) return;
  Offer offer{.family = "forest", .cost = vector_cost};
  for (int index = 1; index < node.input_count(); ++index) {
    if (node.input(index).constant() == nullptr) return;
    offer.packed_inputs |= input_bit(index);
  }
  offer.build = [&node](Packer& packer) -> std::unique_ptr<const Kernel> {
    if (node.input(0).type().element == ElementType::float32)
      return std::make_unique<ForestKernel<float>>(node, packer);
    return std::make_unique<ForestKernel<double>>(node, packer);
  };
  offers.push_back(std::move(offer));
}

}  // namespace graphmill::vector
