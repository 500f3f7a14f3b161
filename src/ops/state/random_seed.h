// The seed behind the random ops and shuffles that have none of their own.
#pragma once

#include <optional>

#include "base/entropy.h"
#include "ir/resources.h"

namespace graphmill {

// State::named<RandomSeed>(""). It is fresh until it is given or adopted.
struct RandomSeed {
  // Unless the seed was given, each child of a fork has its own. It is one that could be given.
  std::uint64_t value() const { return (is_given ? base : base ^ process ^ process_entropy()) & INT64_MAX; }
  // For a seed that the user chose.
  void give(std::uint64_t seed);
  // For a checkpoint's seed, or another rank's. A given seed wins.
  void adopt(std::uint64_t seed);

  // What an unseeded counter adds to its count. Progress of version 1 relies on 0 for seed 0 and stream 0.
  std::uint64_t offset() const { return scrambled(scrambled(value()) + stream); }
  // One to one, and 0 for 0.
  static std::uint64_t scrambled(std::uint64_t bits);

  std::uint64_t base = fresh_entropy();
  std::uint64_t process = process_entropy();
  bool is_given = false;
  // Each start of an iterator has its own, since the counters of its functions start at 0.
  std::uint64_t stream = 0;
};

inline RandomSeed& seed_of(State& state) {
  return state.named<RandomSeed>("");
}

// For a state that is being loaded, with or without a seed from the user. Takes the state's turn.
void start_seed(State& state, std::optional<int64_t> given);

// The RandomCounter that numbers the starts of iterators.
constexpr const char* iterator_starts = "iterator starts";

}  // namespace graphmill
