#include <cstring>

#include "engines/vector/elementwise/byte_tables.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/elementwise/byte_lookup.cpp"
#include <hwy/foreach_target.h>
// The order matters.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Returns how many it has done. A shuffle looks among 16 bytes, so the high half of an index picks one of 16.
int64_t look_up_vectors([[maybe_unused]] const std::uint8_t* indices,
                        [[maybe_unused]] const std::uint8_t* table, [[maybe_unused]] std::uint8_t* target,
                        [[maybe_unused]] int64_t count) {
  int64_t done = 0;
#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  const hn::ScalableTag<std::uint8_t> d;
  const auto width = static_cast<int64_t>(hn::Lanes(d));
  for (; done + width <= count; done += width) {
    const auto index = hn::LoadU(d, indices + done);
    const auto low = hn::And(index, hn::Set(d, 15));
    const auto high = hn::Xor(index, low);
    auto found = hn::Zero(d);
#pragma GCC unroll 16
    for (int first = 0; first < 256; first += 16) {
      const auto part = hn::TableLookupBytes(hn::LoadDup128(d, table + first), low);
      found = hn::IfThenElse(hn::Eq(high, hn::Set(d, static_cast<std::uint8_t>(first))), part, found);
    }
    hn::StoreU(found, d, target + done);
  }
#endif
  return done;
}

void look_up_bytes(const Run* operands, void* results, int64_t count,
                   const ElementLoop::Parameters& /*parameters*/) {
  const auto* indices = static_cast<const std::uint8_t*>(operands[0].data);
  const auto* table = static_cast<const std::uint8_t*>(operands[1].data);
  auto* target = static_cast<std::uint8_t*>(results);
  if (operands[0].repeats) {
    std::memset(target, table[*indices], count);
    return;
  }
  for (int64_t index = look_up_vectors(indices, table, target, count); index < count; ++index)
    target[index] = table[indices[index]];
}

ElementLoop lookup_loop() {
  return {.run = look_up_bytes, .operand_count = 2, .cost = 2};
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(lookup_loop);

ElementLoop byte_lookup_loop() {
  return HWY_DYNAMIC_DISPATCH(lookup_loop)();
}

}  // namespace graphmill::vector
#endif
