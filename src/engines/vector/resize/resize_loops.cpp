#include "engines/vector/resize/resize_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/resize/resize_loops.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

void blend_each_run(const WeightedRun* runs, int run_count, float* target, int64_t count) {
  const Floats d;
  for_each_vector(count, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    Vector sum = hn::Zero(d);
    for (int run = 0; run < run_count; ++run)
      sum = hn::MulAdd(hn::Set(d, runs[run].weight), load_up_to(d, runs[run].source + index, width), sum);
    store_up_to(sum, d, target + index, width);
  });
}

void blend_each_tap(const float* source, const int32_t* offsets, const float* weights, int taps,
                    float* target, int64_t count) {
  const Floats d;
  const hn::RebindToSigned<Floats> integers;
  for_each_vector(count, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    Vector sum = hn::Zero(d);
    for (int64_t at = index; at < taps * count; at += count) {
      const auto places = hn::IfThenElseZero(hn::FirstN(integers, width), hn::LoadU(integers, offsets + at));
      const Vector values = hn::GatherIndex(d, source, places);
      if (weights == nullptr) {
        sum = values;
      } else {
        const Vector weight = hn::LoadU(d, weights + at);
        const auto is_no_tap =
            hn::Eq(hn::BitCast(integers, weight), hn::BitCast(integers, hn::Set(d, no_tap)));
        sum = hn::MulAdd(weight, hn::IfThenZeroElse(hn::RebindMask(d, is_no_tap), values), sum);
      }
    }
    store_up_to(sum, d, target + index, width);
  });
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(blend_each_run);
HWY_EXPORT(blend_each_tap);

void blend_runs(const WeightedRun* runs, int run_count, float* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(blend_each_run)(runs, run_count, target, count);
}

void blend_gathered(const float* source, const int32_t* offsets, const float* weights, int taps,
                    float* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(blend_each_tap)(source, offsets, weights, taps, target, count);
}

}  // namespace graphmill::vector
#endif
