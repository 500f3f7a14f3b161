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

// The numbers are the two types.
void cast_plainly(const Run* operands, void* target, int64_t count,
                  const ElementLoop::Parameters& parameters) {
  const auto from = static_cast<ElementType>(parameters.numbers[0]);
  const auto to = static_cast<ElementType>(parameters.numbers[1]);
  convert_elements(from, operands[0].data, to, target, operands[0].repeats ? 1 : count);
  if (!operands[0].repeats) return;
  const size_t size = size_of(to);
  for (int64_t index = 1; index < count; ++index)
    std::memcpy(static_cast<std::byte*>(target) + (index * size), target, size);
}

void run_with_casts(const Run* operands, void* target, int64_t count,
                    const ElementLoop::Parameters& parameters) {
  constexpr size_t chunk_bytes = 4096;
  alignas(buffer_alignment) std::byte buffers[2][chunk_bytes];
  const Conversion result = parameters.result;
  const ElementLoop last = cast_loop(result.from, result.to);
  std::array<ElementLoop, 2> casts;
  size_t widest = size_of(result.from);
  for (int index = 0; index < parameters.converted_operands; ++index) {
    const auto [from, to] = parameters.operands[index];
    if (from != to) casts[index] = cast_loop(from, to);
    widest = std::max(widest, size_of(to));
  }
  const int64_t chunk = chunk_bytes / widest;
  for (int64_t start = 0; start < count; start += chunk) {
    const int64_t length = std::min(chunk, count - start);
    std::array<Run, 2> runs;
    for (int index = 0; index < parameters.converted_operands; ++index) {
      Run& run = runs[index] = advanced(operands[index], start * size_of(parameters.operands[index].from));
      if (casts[index].run == nullptr) continue;
      const Run source = {.data = run.data};
      casts[index](&source, buffers[index], run.repeats ? 1 : length);
      run.data = buffers[index];
    }
    void* place = static_cast<std::byte*>(target) + (start * size_of(result.to));
    alignas(buffer_alignment) std::byte results[chunk_bytes];
    const Run computed = {.data = results};
    parameters.inner(runs.data(), result.from == result.to ? place : results, length, parameters);
    if (result.from != result.to) last(&computed, place, length);
  }
}

}  // namespace

ElementLoop cast_loop(ElementType from, ElementType to) {
  constexpr ElementType middle = ElementType::float32;
  if (const LoopFunction direct = HWY_DYNAMIC_DISPATCH(find_direct_cast)(from, to))
    return {.run = direct, .cost = std::max(size_of(from), size_of(to)) == 8 ? 2 : 1};
  if (from != to && from != middle && to != middle)
    return with_casts(cast_loop(middle, to), {{{from, middle}}}, {to, to});
  return {.run = cast_plainly,
          .parameters = {.numbers = {static_cast<double>(from), static_cast<double>(to)}}};
}

ElementLoop with_casts(const ElementLoop& inner, const std::array<Conversion, 2>& operands,
                       Conversion result) {
  if (inner.run == nullptr) return {};
  return {.run = run_with_casts,
          .operand_count = inner.operand_count,
          .parameters = {.numbers = inner.parameters.numbers,
                         .inner = inner.run,
                         .converted_operands = inner.operand_count,
                         .operands = operands,
                         .result = result},
          .cost = inner.cost + 2};
}

}  // namespace graphmill::vector
#endif
