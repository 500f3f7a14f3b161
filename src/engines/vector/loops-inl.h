// The shapes of loop that the kernels share, compiled once for each instruction set.
#if defined(GRAPHMILL_VECTOR_LOOPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAPHMILL_VECTOR_LOOPS_INL_H
#undef GRAPHMILL_VECTOR_LOOPS_INL_H
#else
#define GRAPHMILL_VECTOR_LOOPS_INL_H
#endif

#include <algorithm>

#include "engines/vector/broadcast.h"
#include "engines/vector/math-inl.h"

// For lambdas that take a vector's width: only inlining makes the whole width a constant.
#define GRAPHMILL_LOOP_BODY HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {

// Calls body(index, width) for each whole vector in [0, count), then for the rest.
template <typename Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t index = 0;
  for (; index + lanes <= count; index += lanes) body(index, lanes);
  if (index < count) body(index, count - index);
}

// Reads a Run of floats. A repeating element is spread over a vector and read with its index masked away,
// so one loop without branches serves every mix of operands.
class RunReader {
 public:
  // `spread` has room for a vector. It lies outside, so that the reader itself can stay in registers.
  HWY_INLINE RunReader(const Run& run, float* spread)
      : data_(run.repeats ? spread : static_cast<const float*>(run.data)), mask_(run.repeats ? 0 : -1) {
    if (run.repeats) hn::StoreU(hn::Set(Floats(), *static_cast<const float*>(run.data)), Floats(), spread);
  }

  HWY_INLINE Vector load(int64_t index, int64_t width) const {
    return load_up_to(Floats(), data_ + (index & mask_), width);
  }

 private:
  const float* data_;
  int64_t mask_;
};

// A fold combines many values into one.
struct SumFold {
  static constexpr float identity = 0;
  static HWY_INLINE Vector combine(Vector first, Vector second) { return hn::Add(first, second); }
  static HWY_INLINE float across(Vector all) { return hn::GetLane(hn::SumOfLanes(Floats(), all)); }
};

HWY_INLINE bool has_nan(Vector all) {
  return !hn::AllFalse(Floats(), hn::IsNaN(all));
}

HWY_INLINE float largest_lane(Vector all) {
  const Floats d;
  // Highway's emulation, which is Clang's baseline, starts from the lowest finite number.
  if (HWY_TARGET == HWY_EMU128 && hn::AllTrue(d, hn::Eq(all, hn::Set(d, -infinity)))) return -infinity;
  return hn::GetLane(hn::MaxOfLanes(d, all));
}

struct MaxFold {
  static constexpr float identity = -infinity;
  static HWY_INLINE Vector combine(Vector first, Vector second) { return maximum(first, second); }
  static HWY_INLINE float across(Vector all) {
    return has_nan(all) ? std::numeric_limits<float>::quiet_NaN() : largest_lane(all);
  }
};

struct MinFold {
  static constexpr float identity = infinity;
  static HWY_INLINE Vector combine(Vector first, Vector second) { return minimum(first, second); }
  static HWY_INLINE float across(Vector all) { return -MaxFold::across(hn::Neg(all)); }
};

// Folds all lanes of term(index, width) over [0, count). Four chains hide the latency, and working in blocks
// keeps the rounding error of a long sum small.
template <typename Fold, typename Term>
HWY_INLINE float fold_terms(int64_t count, const Term& term) {
  constexpr int64_t step = 4 * lanes;
  constexpr int64_t block = 256 * step;
  const Floats d;
  const Vector identity = hn::Set(d, Fold::identity);
  Vector total = identity;
  int64_t index = 0;
  while (index + step <= count) {
    Vector first = identity;
    Vector second = identity;
    Vector third = identity;
    Vector fourth = identity;
    for (const int64_t end = std::min(index + block, count); index + step <= end; index += step) {
      first = Fold::combine(first, term(index, lanes));
      second = Fold::combine(second, term(index + lanes, lanes));
      third = Fold::combine(third, term(index + 2 * lanes, lanes));
      fourth = Fold::combine(fourth, term(index + 3 * lanes, lanes));
    }
    total = Fold::combine(total, Fold::combine(Fold::combine(first, second), Fold::combine(third, fourth)));
  }
  for_each_vector(count - index, [&](int64_t offset, int64_t width) GRAPHMILL_LOOP_BODY {
    total = Fold::combine(total, hn::IfThenElse(hn::FirstN(d, width), term(index + offset, width), identity));
  });
  return Fold::across(total);
}

template <typename Fold>
HWY_INLINE float fold_floats(const float* source, int64_t count) {
  return fold_terms<Fold>(count, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    return load_up_to(Floats(), source + index, width);
  });
}

}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
