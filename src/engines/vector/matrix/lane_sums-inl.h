// The end of sums whose terms lie along the lanes.
#if defined(GRAPHMILL_MATRIX_LANE_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAPHMILL_MATRIX_LANE_SUMS_INL_H
#undef GRAPHMILL_MATRIX_LANE_SUMS_INL_H
#else
#define GRAPHMILL_MATRIX_LANE_SUMS_INL_H
#endif

#include "engines/vector/matrix/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {

// Adds up the lanes of each vector, for fewer shuffles than one at a time would take. The totals end in order
// in the first Count / lanes vectors.
template <int Count>
HWY_INLINE void add_lanes([[maybe_unused]] Vector (&sums)[Count]) {
#if HWY_TARGET != HWY_SCALAR
  const Floats d;
  GRAPHMILL_UNROLL for (int pairs = Count / 2; pairs >= Count / lanes; pairs /= 2) {
    GRAPHMILL_UNROLL for (int pair = 0; pair < pairs; ++pair) {
      const Vector low = sums[2 * pair];
      const Vector high = sums[2 * pair + 1];
      sums[pair] = hn::Add(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
    }
  }
#endif
}

}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
