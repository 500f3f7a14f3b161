#include "engines/vector/generation/range_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/generation/range_loops.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

template <typename Word>
void count_words(Word start, Word step, Word* target, int64_t count) {
  const hn::ScalableTag<Word> d;
  constexpr int64_t whole = hn::MaxLanes(hn::ScalableTag<Word>());
  Word first[whole];
  for (int64_t lane = 0; lane < whole; ++lane) first[lane] = start + (static_cast<Word>(lane) * step);
  auto words = hn::LoadU(d, first);
  int64_t index = 0;
  for (; index + whole <= count; index += whole) {
    hn::StoreU(words, d, target + index);
    words = hn::Add(words, hn::Set(d, static_cast<Word>(whole) * step));
  }
  for (; index < count; ++index) target[index] = start + (static_cast<Word>(index) * step);
}

void count_each(uint64_t start, uint64_t step, size_t element_bytes, void* target, int64_t count) {
  if (element_bytes == sizeof(uint64_t))
    return count_words(start, step, static_cast<uint64_t*>(target), count);
  count_words(static_cast<uint32_t>(start), static_cast<uint32_t>(step), static_cast<uint32_t*>(target),
              count);
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(count_each);

void count_up(uint64_t start, uint64_t step, size_t element_bytes, void* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(count_each)(start, step, element_bytes, target, count);
}

}  // namespace graphmill::vector
#endif
