// A list that keeps its first few items in place, and so beside its owner in the cache.
#pragma once

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <vector>

namespace graphmill {

template <typename Item, size_t Count>
class InlineList : public absl::InlinedVector<Item, Count> {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor)
  operator std::vector<Item>() const { return {this->begin(), this->end()}; }
  friend bool operator==(const InlineList& list, const std::vector<Item>& items) {
    return std::equal(list.begin(), list.end(), items.begin(), items.end());
  }
};

}  // namespace graphmill
