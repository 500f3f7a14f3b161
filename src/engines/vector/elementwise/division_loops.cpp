// Integer quotients and remainders. Vectors have no integer division, but a float that holds the dividend
// gives a quotient that truncates to the right integer.
#include <limits>

#include "engines/vector/elementwise/stored_types.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/elementwise/division_loops.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/elementwise/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

// The division fails, might overflow, or needs more digits than a double has.
struct IsHard {
  template <typename T>
  static HWY_INLINE bool of(T a, T b) {
    bool is_large = false;
    if constexpr (sizeof(T) == 8) {
      constexpr std::uint64_t reach = std::uint64_t{1} << 52;
      is_large = (std::is_signed_v<T> ? a + reach : a) >= 2 * reach;
    } else if constexpr (std::is_same_v<T, int32_t>) {
      is_large = a == std::numeric_limits<T>::min();
    }
    return is_large | (b == 0);
  }
};

template <FunctionId function>
struct Divide {
  template <typename T>
  static HWY_INLINE T of(T a, T b) {
    using Real = std::conditional_t<(sizeof(T) < 4), float, double>;
    using Whole = std::conditional_t<(sizeof(T) < 4), int32_t, T>;
    const auto quotient = static_cast<Whole>(static_cast<Real>(a) / static_cast<Real>(b));
    const Whole rest = a - (quotient * b);
    Whole is_rounded_up = 0;
    if constexpr (std::is_signed_v<T>) is_rounded_up = (rest != 0) & ((rest ^ b) < 0);
    if (function == FunctionId::div) return static_cast<T>(quotient);
    if (function == FunctionId::floor_div) return static_cast<T>(quotient - is_rounded_up);
    return static_cast<T>(function == FunctionId::floor_mod ? rest + (b & -is_rounded_up) : rest);
  }
};

template <typename T>
HWY_NOINLINE void divide_in_chunks(const Run* operands, void* target, int64_t count,
                                   const ElementLoop::Parameters& parameters, LoopFunction easy_loop) {
  constexpr int64_t chunk = 512;
  alignas(buffer_alignment) std::uint8_t are_hard[chunk];
  for (int64_t start = 0; start < count; start += chunk) {
    const int64_t length = std::min(chunk, count - start);
    const Run runs[] = {advanced(operands[0], start * sizeof(T)), advanced(operands[1], start * sizeof(T))};
    // A few scalar divisions take less time than the test.
    bool is_easy = length >= 16;
    if (is_easy) {
      BlockLoop<IsHard, std::uint8_t, T, T>::run(runs, are_hard, length, parameters);
      is_easy = std::memchr(are_hard, 1, length) == nullptr;
    }
    (is_easy ? easy_loop : parameters.inner)(runs, static_cast<T*>(target) + start, length, parameters);
  }
}

template <FunctionId function, typename T>
void divide(const Run* operands, void* target, int64_t count, const ElementLoop::Parameters& parameters) {
  divide_in_chunks<T>(operands, target, count, parameters, BlockLoop<Divide<function>, T, T, T>::run);
}

LoopFunction find_division_loop(FunctionId function, ElementType type) {
  return with_stored_type(type, [&]<typename T>(T) -> LoopFunction {
    using enum FunctionId;
    // Only these have vector conversions between doubles and the widest integers.
    constexpr bool converts_all = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;
    if constexpr (std::is_integral_v<T> && (converts_all || sizeof(T) < 4 || std::is_same_v<T, int32_t>)) {
      if (function == div) return divide<div, T>;
      if (function == truncate_mod) return divide<truncate_mod, T>;
      if (function == floor_div) return divide < std::is_signed_v<T> ? floor_div : div, T > ;
      if (function == floor_mod) return divide < std::is_signed_v<T> ? floor_mod : truncate_mod, T > ;
    }
    return nullptr;
  });
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(find_division_loop);

LoopFunction integer_division_loop(FunctionId function, ElementType type) {
  return HWY_DYNAMIC_DISPATCH(find_division_loop)(function, type);
}

}  // namespace graphmill::vector
#endif
