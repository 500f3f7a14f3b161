#include "ops/state/random_seed.h"

namespace graphmill {

void RandomSeed::give(std::uint64_t seed) {
  base = seed;
  is_given = true;
}

void RandomSeed::adopt(std::uint64_t seed) {
  if (is_given) return;
  base = seed;
  process = process_entropy();
}

// Shifts and odd factors can each be undone.
std::uint64_t RandomSeed::scrambled(std::uint64_t bits) {
  constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  for (int round = 0; round < 3; ++round) bits = (bits ^ (bits >> 32)) * golden_ratio;
  return bits ^ (bits >> 32);
}

void start_seed(State& state, std::optional<int64_t> given) {
  const std::lock_guard turn(state.turn);
  RandomSeed& seed = seed_of(state);
  if (given) seed.give(*given);
}

}  // namespace graphmill
