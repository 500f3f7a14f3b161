// Chance that is the same on every machine, which the standard distributions are not. C++ leaves the order of
// a call's arguments open, so at most one argument may throw the dice. Braced lists are safe.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <utility>

namespace graphmill::random_graphs {

// SplitMix64.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) { state_ = next(); }

  uint64_t next() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }
  int64_t below(uint64_t limit) { return static_cast<int64_t>(next() % limit); }
  // Both ends are included.
  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  bool percent(int chance) { return below(100) < chance; }
  // In [-1, 1), and exact in float32.
  double signed_fraction() { return static_cast<double>(between(-(1 << 23), (1 << 23) - 1)) / (1 << 23); }

  template <typename Item>
  Item pick(std::initializer_list<Item> items) {
    return items.begin()[below(items.size())];
  }
  template <typename Items>
  const auto& among(const Items& items) {
    return items[below(items.size())];
  }
  // One of an enumeration's values, up to `last`.
  template <typename Enum>
  Enum up_to(Enum last) {
    return static_cast<Enum>(between(0, static_cast<int64_t>(last)));
  }
  template <typename Items>
  void shuffle(Items& items) {
    for (auto count = items.size(); count > 1; --count) std::swap(items[count - 1], items[below(count)]);
  }

 private:
  uint64_t state_;
};

}  // namespace graphmill::random_graphs
