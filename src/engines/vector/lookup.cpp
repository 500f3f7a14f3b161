// The "lookup" family: exact searches among constant keys or n-grams, through a hash table.
#include <absl/container/flat_hash_map.h>

#include "base/pacer.h"
#include "base/text_hash.h"
#include "engines/vector/loop_nest.h"
#include "engines/vector/simple_offer.h"
#include "ops/indexing/search.h"
#include "ops/strings/text_features.h"

namespace graphmill::vector {
namespace {

template <typename Key>
Key key_at(const TensorView& keys, int64_t index) {
  if constexpr (std::is_same_v<Key, int64_t>) {
    return keys.as<int64_t>()[index];
  } else {
    const StringElement text = keys.as<StringElement>()[index];
    return text != nullptr ? Key(*text) : Key();
  }
}

// Where each distinct key first occurs in a tensor.
template <typename Key>
class KeyIndex {
 public:
  // About the time of a search, as for_each_range counts it.
  static constexpr int64_t cost = std::is_same_v<Key, int64_t> ? 30 : 100;

  explicit KeyIndex(const Tensor& keys) : keys_(Tensor::copy_of(keys)), count_(keys.size()) {
    // A sparse table seldom needs a second comparison.
    places_.reserve(2 * count_);
    for (int64_t index = 0; index < count_; ++index) places_.try_emplace(key_at<Key>(keys_, index), index);
  }

  // The number of keys, if it is not among them.
  int64_t place_of(const TensorView& values, int64_t index) const {
    const auto found = places_.find(key_at<Key>(values, index));
    return found != places_.end() ? found->second : count_;
  }

 private:
  Tensor keys_;
  int64_t count_;
  absl::flat_hash_map<Key, int64_t,
                      std::conditional_t<std::is_same_v<Key, int64_t>, absl::Hash<Key>, TextHash>,
                      std::equal_to<>>
      places_;
};

template <typename Key>
class ExactSearchKernel final : public Kernel {
 public:
  explicit ExactSearchKernel(const Node* node) : index_(*node->input(0).constant()) {}

  void run(KernelContext& context) const override {
    const TensorView& values = context.input(1);
    auto* places = context.output().as<int64_t>();
    for_each_range(*context.workers, values.size(), KeyIndex<Key>::cost, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) places[index] = index_.place_of(values, index);
    });
  }

 private:
  KeyIndex<Key> index_;
};

// The n-grams form a tree. Its first level is numbered by the items' places, and so costs no second search.
template <typename Key>
class NgramKernel final : public Kernel {
 public:
  explicit NgramKernel(const Node* node)
      : attributes_(node->attributes<CountNgramsAttributes>()), items_(*node->input(1).constant()) {
    const Tensor& ngrams = *node->input(1).constant();
    length_ = ngrams.shape[1];
    columns_.assign(ngrams.size() + 1, absent);
    for (int64_t row = 0; row < ngrams.shape[0]; ++row) {
      int64_t prefix = items_.place_of(ngrams, row * length_);
      for (int64_t place = 1; place < length_; ++place) {
        const std::pair edge = {prefix, items_.place_of(ngrams, row * length_ + place)};
        const auto [found, is_new] = longer_.try_emplace(edge, std::ssize(columns_));
        if (is_new) columns_.push_back(absent);
        prefix = found->second;
      }
      if (columns_[prefix] == absent) columns_[prefix] = node->input(2).constant()->integer_at(row);
    }
  }

  size_t scratch_bytes(const KernelContext& context) const override {
    return context.input(0).size() * sizeof(int64_t);
  }

  void run(KernelContext& context) const override {
    const TensorView& items = context.input(0);
    const int64_t width = items.shape.back();
    const int64_t rows = context.output().size() / attributes_.columns;
    const int64_t row_cost = width * length_ * KeyIndex<Key>::cost + attributes_.columns;
    for_each_range(*context.workers, rows, row_cost, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const std::span places(reinterpret_cast<int64_t*>(context.scratch) + row * width, width);
        for (int64_t index = 0; index < width; ++index)
          places[index] = items_.place_of(items, row * width + index);
        count_row(places, context.output().as<float>() + row * attributes_.columns);
      }
    });
  }

 private:
  static constexpr int64_t absent = -1;

  void count_row(std::span<const int64_t> places, float* counts) const {
    std::fill_n(counts, attributes_.columns, 0);
    const int64_t width = std::ssize(places);
    const int64_t longest_step = length_ == 1 ? 1 : std::min(attributes_.max_skips, width) + 1;
    Pacer pacer;
    for (int64_t step = 1; step <= longest_step; ++step) {
      pacer.count(width);
      for (int64_t first = 0; first + (length_ - 1) * step < width; ++first) {
        if (const int64_t column = column_of(places.subspan(first), step); column != absent) ++counts[column];
      }
    }
  }

  int64_t column_of(std::span<const int64_t> places, int64_t step) const {
    int64_t prefix = places[0];
    for (int64_t place = 1; place < length_; ++place) {
      const auto found = longer_.find({prefix, places[place * step]});
      if (found == longer_.end()) return absent;
      prefix = found->second;
    }
    return columns_[prefix];
  }

  CountNgramsAttributes attributes_;
  KeyIndex<Key> items_;
  int64_t length_;
  // From a prefix and the next item's place to the longer prefix.
  absl::flat_hash_map<std::pair<int64_t, int64_t>, int64_t> longer_;
  // For each prefix.
  std::vector<int64_t> columns_;
};

// A bisection of rows that are out of order finds other things than a table does.
template <typename Key>
bool has_sorted_rows(const Tensor& keys) {
  const int64_t count = keys.size();
  const int64_t length = count > 0 ? count / keys.shape[0] : 1;
  for (int64_t start = length; start < count; start += length) {
    for (int64_t index = start; index < start + length; ++index) {
      const auto order = key_at<Key>(keys, index - length) <=> key_at<Key>(keys, index);
      if (std::is_gt(order)) return false;
      if (std::is_lt(order)) break;
    }
  }
  return true;
}

template <template <typename> typename KernelType>
void offer_for_keys(const Node& node, const Tensor& keys, std::vector<Offer>& offers) {
  if (keys.type == ElementType::string && has_sorted_rows<std::string_view>(keys))
    offers.push_back(simple_offer<KernelType<std::string_view>>("lookup", 0, &node));
  if (keys.type == ElementType::int64 && has_sorted_rows<int64_t>(keys))
    offers.push_back(simple_offer<KernelType<int64_t>>("lookup", 0, &node));
}

// The plain kernel reports a column that does not exist, once it meets its n-gram.
bool has_valid_columns(const Node& node) {
  const Tensor* columns = node.input(2).constant();
  const int64_t count = node.attributes<CountNgramsAttributes>().columns;
  return columns != nullptr &&
         std::ranges::all_of(std::span(columns->as<int64_t>(), columns->size()),
                             [&](int64_t column) { return column >= 0 && column < count; });
}

}  // namespace

void offer_lookup(const Node& node, std::vector<Offer>& offers) {
  if (node.is(ops::search_sorted) && node.attributes<SearchSortedAttributes>().is_exact) {
    const Tensor* keys = node.input(0).constant();
    if (keys != nullptr && keys->rank() == 1) offer_for_keys<ExactSearchKernel>(node, *keys, offers);
  } else if (node.is(ops::count_ngrams) && node.input(1).constant() != nullptr && has_valid_columns(node)) {
    offer_for_keys<NgramKernel>(node, *node.input(1).constant(), offers);
  }
}

}  // namespace graphmill::vector
