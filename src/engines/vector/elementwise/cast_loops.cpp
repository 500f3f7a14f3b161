// Casts, with the results of convert_elements.
#include <bit>
#include <limits>

#include "engines/vector/elementwise/stored_types.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/elementwise/cast_loops.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/elementwise/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

struct Keep {
  static HWY_INLINE auto of(auto x) { return x; }
};

struct IsNotZero {
  static HWY_INLINE bool of(auto x) { return x != 0; }
};

template <typename To>
struct Saturate {
  template <typename From>
  static HWY_INLINE To of(From x) {
    using Limits = std::numeric_limits<To>;
    constexpr auto lowest = static_cast<From>(Limits::min());
    constexpr auto highest = static_cast<From>(Limits::max());
    const From raised = x < lowest ? lowest : x;
    const auto within = static_cast<To>(raised < highest ? raised : 0);
    return x >= highest ? Limits::max() : within;
  }
};

struct FromBfloat16 {
  static HWY_INLINE float of(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }
};

struct ToBfloat16 {
  static HWY_INLINE std::uint32_t of(std::uint32_t bits) {
    const std::uint32_t rounded = bits + 0x7fff + ((bits >> 16) & 1);
    const bool is_nan = static_cast<int32_t>(bits & 0x7fffffff) > 0x7f800000;
    return (is_nan ? (bits & 0x80000000) | 0x7fc00000 : rounded) >> 16;
  }
};

// Highway's own conversions of float16, which the baseline has, know no infinity and do not round.
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
template <typename To, typename From>
constexpr LoopFunction float16_loop = nullptr;
#else
template <typename To, typename From>
void convert_float16_blocks(const Run* operands, void* target, int64_t count,
                            const ElementLoop::Parameters& /*parameters*/) {
  const hn::ScalableTag<float> floats;
  const hn::Rebind<To, decltype(floats)> results;
  const auto* source = static_cast<const From*>(operands[0].data);
  const int64_t mask = operands[0].repeats ? 0 : -1;
  for (int64_t index = 0; index < count; index += hn::Lanes(floats)) {
    const auto x = hn::LoadU(hn::Rebind<From, decltype(floats)>(), source + (index & mask));
    if constexpr (std::is_same_v<To, float>) {
      hn::StoreU(hn::PromoteTo(results, x), results, static_cast<To*>(target) + index);
    } else {
      hn::StoreU(hn::DemoteTo(results, x), results, static_cast<To*>(target) + index);
    }
  }
}

template <typename To, typename From>
void float16_loop(const Run* operands, void* target, int64_t count,
                  const ElementLoop::Parameters& parameters) {
  run_in_blocks<hwy::MakeUnsigned<To>, hwy::MakeUnsigned<From>>(operands, target, count, parameters,
                                                                convert_float16_blocks<To, From>);
}
#endif

// Casts that do the same to the bits share a loop.
template <typename To, typename From>
LoopFunction number_loop() {
  using Bits = hwy::MakeUnsigned<To>;
  if constexpr (std::is_same_v<To, From>) {
    return BlockLoop<Keep, Bits, Bits>::run;
  } else if constexpr (std::is_floating_point_v<To>) {
    return BlockLoop<Keep, To, From>::run;
  } else if constexpr (std::is_floating_point_v<From>) {
    return BlockLoop<Saturate<std::conditional_t<(sizeof(To) < 4), int32_t, To>>, Bits, From>::run;
  } else {
    return BlockLoop<Keep, Bits,
                     std::conditional_t<(sizeof(To) > sizeof(From)), From, hwy::MakeUnsigned<From>>>::run;
  }
}

// Null where a half float meets another type than float32.
LoopFunction find_direct_cast(ElementType from, ElementType to) {
  using enum ElementType;
  if (from == float16 && to == float32) return float16_loop<float, hwy::float16_t>;
  if (from == float32 && to == float16) return float16_loop<hwy::float16_t, float>;
  if (from == bfloat16 && to == float32) return BlockLoop<FromBfloat16, float, std::uint16_t>::run;
  if (from == float32 && to == bfloat16) return BlockLoop<ToBfloat16, std::uint16_t, std::uint32_t>::run;
  return with_stored_type(from, [&]<typename From>(From) -> LoopFunction {
    using Tested = std::conditional_t<std::is_integral_v<From>, hwy::MakeUnsigned<From>, From>;
    if (to == boolean) return BlockLoop<IsNotZero, std::uint8_t, Tested>::run;
    return with_stored_type(to, []<typename To>(To) { return number_loop<To, From>(); });
  });
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(find_direct_cast);

namespace {

// In both, the parameters are the two types.
void cast_plainly(const Run* operands, void* target, int64_t count, const ElementLoop::Parameters& types) {
  const auto from = static_cast<ElementType>(types[0]);
  const auto to = static_cast<ElementType>(types[1]);
  convert_elements(from, operands[0].data, to, target, operands[0].repeats ? 1 : count);
  if (!operands[0].repeats) return;
  const size_t size = size_of(to);
  for (int64_t index = 1; index < count; ++index)
    std::memcpy(static_cast<std::byte*>(target) + (index * size), target, size);
}

void cast_through_float32(const Run* operands, void* target, int64_t count,
                          const ElementLoop::Parameters& types) {
  constexpr int64_t chunk = 1024;
  const auto from = static_cast<ElementType>(types[0]);
  const auto to = static_cast<ElementType>(types[1]);
  const ElementLoop first = cast_loop(from, ElementType::float32);
  const ElementLoop second = cast_loop(ElementType::float32, to);
  const size_t step = operands[0].repeats ? 0 : size_of(from);
  alignas(buffer_alignment) float floats[chunk];
  const Run middle = {.data = floats};
  for (int64_t start = 0; start < count; start += chunk) {
    const int64_t length = std::min(chunk, count - start);
    const Run source = {static_cast<const std::byte*>(operands[0].data) + (start * step),
                        operands[0].repeats};
    first(&source, floats, length);
    second(&middle, static_cast<std::byte*>(target) + (start * size_of(to)), length);
  }
}

}  // namespace

ElementLoop cast_loop(ElementType from, ElementType to) {
  if (const LoopFunction direct = HWY_DYNAMIC_DISPATCH(find_direct_cast)(from, to))
    return {.run = direct, .cost = std::max(size_of(from), size_of(to)) == 8 ? 2 : 1};
  const bool is_direct = from == to || from == ElementType::float32 || to == ElementType::float32;
  return {.run = is_direct ? cast_plainly : cast_through_float32,
          .parameters = {static_cast<double>(from), static_cast<double>(to)},
          .cost = 3};
}

}  // namespace graphmill::vector
#endif
