// What the loops of softmax and the normalisation layers share, for float32 and float64.
#if defined(GRAPHMILL_NORMALISATION_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAPHMILL_NORMALISATION_ROWS_INL_H
#undef GRAPHMILL_NORMALISATION_ROWS_INL_H
#else
#define GRAPHMILL_NORMALISATION_ROWS_INL_H
#endif

#include "engines/vector/typed-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {

// Each pass goes over a batch of rows before the next pass starts. So the processor overlaps the long waits
// for their totals, and the batch still lies in the first-level cache.
constexpr int64_t most_rows_in_batch = 16;

template <typename T>
HWY_INLINE int64_t rows_in_batch(int64_t columns) {
  constexpr int64_t batch_bytes = 4096;
  return std::clamp<int64_t>(batch_bytes / (columns * sizeof(T)), 1, most_rows_in_batch);
}

// Passes that compute ask for the memory of those that only load or store, which would otherwise wait for it.
// The address need not be valid.
template <typename T>
HWY_INLINE void prefetch_at(const T* base, int64_t offset) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(base) + (offset * sizeof(T));
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
}

template <typename D>
struct TwoSums {
  HWY_INLINE TwoSums plus(const TwoSums& other) const {
    return {hn::Add(first, other.first), hn::Add(second, other.second)};
  }

  hn::Vec<D> first;
  hn::Vec<D> second;
};

// add(index, width, sums) takes in each vector of [0, count). Four chains hide the latency, and working in
// blocks keeps the rounding error of a long sum small.
template <typename D, typename Add>
HWY_INLINE TwoSums<D> sum_row(D d, int64_t count, const Add& add) {
  constexpr int64_t whole = hn::MaxLanes(D());
  constexpr int64_t step = 4 * whole;
  const TwoSums<D> zeros = {hn::Zero(d), hn::Zero(d)};
  TwoSums<D> total = zeros;
  int64_t index = 0;
  while (index + step <= count) {
    TwoSums<D> chains[] = {zeros, zeros, zeros, zeros};
    for (const int64_t end = std::min(index + (64 * step), count); index + step <= end; index += step) {
      add(index, whole, chains[0]);
      add(index + whole, whole, chains[1]);
      add(index + (2 * whole), whole, chains[2]);
      add(index + (3 * whole), whole, chains[3]);
    }
    total = total.plus(chains[0].plus(chains[1]).plus(chains[2].plus(chains[3])));
  }
  for (; index < count; index += whole) add(index, count - index, total);
  return total;
}

template <typename D>
HWY_INLINE hn::TFromD<D> total_of(D d, hn::Vec<D> sums) {
  return hn::GetLane(hn::SumOfLanes(d, sums));
}

}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
