#include "engines/vector/vision/suppression_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/vision/suppression_loops.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

HWY_INLINE Vector overlaps_at(const OrderedBox& box, const BoxColumns& others, int64_t index, int64_t width) {
  const Floats d;
  const Vector zero = hn::Zero(d);
  const auto column = [&](int number) GRAPHMILL_LOOP_BODY {
    return load_up_to(d, others.numbers + (number * others.stride) + index, width);
  };
  const auto shared_on = [&](int low) GRAPHMILL_LOOP_BODY {
    const Vector end = at_most(hn::Set(d, box[low + 1]), column(low + 1));
    return at_least(hn::Sub(end, at_least(hn::Set(d, box[low]), column(low))), zero);
  };
  // Adding zero keeps the compiler from fusing the product into the subtraction below.
  const Vector shared = hn::MulAdd(shared_on(0), shared_on(2), zero);
  const Vector area = column(4);
  // Lanes beyond the width have no area.
  return hn::IfThenZeroElse(hn::Le(area, zero),
                            hn::Div(shared, hn::Sub(hn::Add(hn::Set(d, box[4]), area), shared)));
}

bool find_any_overlap(const OrderedBox& box, const BoxColumns& others, float limit) {
  const Floats d;
  if (box[4] <= 0) return false;
  for (int64_t index = 0; index < others.count; index += lanes) {
    if (!hn::AllFalse(d, hn::Gt(overlaps_at(box, others, index, others.count - index), hn::Set(d, limit))))
      return true;
  }
  return false;
}

int64_t list_each_overlap(const OrderedBox& box, const BoxColumns& others, float* overlaps) {
  const Floats d;
  size_t found = 0;
  for (int64_t index = 0; !(box[4] <= 0) && index < others.count; index += lanes) {
    const Vector ratios = overlaps_at(box, others, index, others.count - index);
    const auto counts = hn::Not(hn::Eq(ratios, hn::Zero(d)));
    hn::StoreU(hn::Compress(ratios, counts), d, overlaps + found);
    found += hn::CountTrue(d, counts);
  }
  return static_cast<int64_t>(found);
}

int64_t list_each_candidate(const float* scores, int64_t count, float lowest, uint32_t* positions) {
  const Floats d;
  const hn::RebindToUnsigned<Floats> words;
  const auto numbers = hn::Iota(words, 0);
  size_t found = 0;
  for_each_vector(count, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    const auto is_enough =
        hn::And(hn::FirstN(d, width), hn::Ge(load_up_to(d, scores + index, width), hn::Set(d, lowest)));
    const auto places = hn::Add(numbers, hn::Set(words, static_cast<uint32_t>(index)));
    hn::StoreU(hn::Compress(places, hn::RebindMask(words, is_enough)), words, positions + found);
    found += hn::CountTrue(d, is_enough);
  });
  return static_cast<int64_t>(found);
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(find_any_overlap);
HWY_EXPORT(list_each_overlap);
HWY_EXPORT(list_each_candidate);

bool overlaps_any(const OrderedBox& box, const BoxColumns& others, float limit) {
  return HWY_DYNAMIC_DISPATCH(find_any_overlap)(box, others, limit);
}

int64_t list_overlaps(const OrderedBox& box, const BoxColumns& others, float* overlaps) {
  return HWY_DYNAMIC_DISPATCH(list_each_overlap)(box, others, overlaps);
}

int64_t list_candidates(const float* scores, int64_t count, float lowest, uint32_t* positions) {
  return HWY_DYNAMIC_DISPATCH(list_each_candidate)(scores, count, lowest, positions);
}

}  // namespace graphmill::vector
#endif
