// Loops over blocks of a fixed number of elements, which the compiler vectorises. They serve the integers,
// and the functions that mix element sizes, for most of which Highway has no operations.
#if defined(GRAPHMILL_ELEMENTWISE_BLOCKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAPHMILL_ELEMENTWISE_BLOCKS_INL_H
#undef GRAPHMILL_ELEMENTWISE_BLOCKS_INL_H
#else
#define GRAPHMILL_ELEMENTWISE_BLOCKS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "engines/vector/elementwise/loop_tables.h"

// A target is an operand or apart from it, so no trip of such a loop reads what another writes.
#ifdef __clang__
#define GRAPHMILL_INDEPENDENT_TRIPS _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define GRAPHMILL_INDEPENDENT_TRIPS _Pragma("GCC ivdep")
#endif

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {

// The smallest elements fill a vector. The compiler has vectors of 16 bytes even where Highway has one lane.
template <typename... Elements>
constexpr int64_t block_length = std::max<size_t>(16, HWY_MAX_BYTES) / std::min({sizeof(Elements)...});

// Lets `loop` see only whole blocks. There, a run that repeats points to a block of its element.
template <typename Result, typename... Operands>
HWY_NOINLINE void run_in_blocks(const Run* operands, void* target, int64_t count,
                                const ElementLoop::Parameters& parameters, LoopFunction loop) {
  constexpr int64_t block = block_length<Result, Operands...>;
  constexpr size_t longest = block * std::max({sizeof(Operands)...});
  alignas(buffer_alignment) std::byte spare[sizeof...(Operands)][longest];
  Run runs[sizeof...(Operands)];
  const auto for_each_operand = [](const auto& body) HWY_ATTR {
    int index = 0;
    (body(index++, Operands{}), ...);
  };
  for_each_operand([&]<typename T>(int index, T element) HWY_ATTR {
    runs[index].repeats = operands[index].repeats;
    runs[index].data = operands[index].repeats ? spare[index] : operands[index].data;
    if (!operands[index].repeats) return;
    std::memcpy(&element, operands[index].data, sizeof(T));
    for (int64_t lane = 0; lane < block; ++lane)
      std::memcpy(spare[index] + (lane * sizeof(T)), &element, sizeof(T));
  });
  const int64_t rest = count & (block - 1);
  const int64_t whole = count - rest;
  if (whole > 0) loop(runs, target, whole, parameters);
  if (rest == 0) return;
  for_each_operand([&]<typename T>(int index, T) HWY_ATTR {
    if (runs[index].repeats) return;
    std::memset(spare[index], 1, block * sizeof(T));
    std::memcpy(spare[index], static_cast<const T*>(runs[index].data) + whole, rest * sizeof(T));
    runs[index].data = spare[index];
  });
  alignas(buffer_alignment) std::byte results[block * sizeof(Result)];
  loop(runs, results, block, parameters);
  std::memcpy(static_cast<Result*>(target) + whole, results, rest * sizeof(Result));
}

// Function::of takes an element of each operand. The last block is filled up with bytes of 1.
template <typename Function, typename Result, typename... Operands>
class BlockLoop {
 public:
  static void run(const Run* operands, void* target, int64_t count,
                  const ElementLoop::Parameters& parameters) {
    // Only the sizes matter there, so few copies of it serve all loops.
    run_in_blocks<hwy::MakeUnsigned<Result>, hwy::MakeUnsigned<Operands>...>(operands, target, count,
                                                                             parameters, run_whole);
  }

 private:
  // In place, the same bytes are read as one type and written as another.
  template <typename T>
  struct __attribute__((may_alias)) Element {
    T value;
  };

  template <size_t... input>
  static HWY_INLINE void map(const Run* operands, Element<Result>* target, int64_t count,
                             std::index_sequence<input...> /*inputs*/) {
    constexpr int64_t block = block_length<Result, Operands...>;
    const void* sources[] = {operands[input].data...};
    const int64_t steps[] = {(operands[input].repeats ? 0 : block)...};
    for (const auto* end = target + count; target < end; target += block) {
      GRAPHMILL_INDEPENDENT_TRIPS
      for (int64_t lane = 0; lane < block; ++lane) {
        target[lane].value = static_cast<Result>(
            Function::of(static_cast<const Element<Operands>*>(sources[input])[lane].value...));
      }
      ((sources[input] = static_cast<const Operands*>(sources[input]) + steps[input]), ...);
    }
  }

  static HWY_FLATTEN void run_whole(const Run* operands, void* target, int64_t count,
                                    const ElementLoop::Parameters& /*parameters*/) {
    map(operands, static_cast<Element<Result>*>(target), count, std::index_sequence_for<Operands...>());
  }
};

}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
