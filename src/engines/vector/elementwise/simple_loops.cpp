// Comparisons, logic, integer arithmetic and Where.
#include "engines/vector/elementwise/stored_types.h"
#include "ops/elementwise/plain_definitions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/elementwise/simple_loops.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/elementwise/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

template <typename Definition>
struct Exactly {
  static HWY_INLINE auto of(auto... operands) { return Definition::exact(operands...); }
};

template <typename Definition, typename T>
constexpr LoopFunction exact_loop() {
  using Result = StoredResult<Definition, T>;
  if constexpr (arity_of<Definition> == 1) {
    return BlockLoop<Exactly<Definition>, Result, T>::run;
  } else {
    return BlockLoop<Exactly<Definition>, Result, T, T>::run;
  }
}

template <typename Definition>
LoopFunction loop_of(ElementType type) {
  return with_stored_type(type, []<typename T>(T) -> LoopFunction {
    constexpr FunctionFacts facts = Definition::facts;
    if constexpr (arity_of<Definition> > 2 || facts.divides) {
      return nullptr;
    } else if constexpr (facts.takes == Takes::booleans ? std::is_same_v<T, std::uint8_t>
                         : std::is_integral_v<T>        ? facts.takes != Takes::floats
                                                        : gives_truth<Definition>) {
      return exact_loop<Definition, T>();
    } else {
      return nullptr;
    }
  });
}

LoopFunction find_simple_loop(FunctionId function, ElementType type) {
  static constexpr LoopFunction (*finders[])(ElementType) = {
#define GRAPHMILL_FUNCTION(Name, name, ...) loop_of<plain::Name>,
#include "ops/elementwise/functions.def"
#undef GRAPHMILL_FUNCTION
  };
  return finders[static_cast<size_t>(function)](type);
}

struct Choose {
  template <typename T>
  static HWY_INLINE T of(std::uint8_t condition, T if_true, T if_false) {
    // As a branch, the compiler would read only the chosen operand, and need masked loads for that.
    const T mask = condition != 0 ? ~T{} : T{};
    return (if_true & mask) | (if_false & ~mask);
  }
};

template <typename T>
constexpr LoopFunction choose = BlockLoop<Choose, T, std::uint8_t, T, T>::run;

LoopFunction find_where_loop(size_t element_size) {
  constexpr std::array loops = {choose<std::uint8_t>, choose<std::uint16_t>, choose<std::uint32_t>,
                                choose<std::uint64_t>};
  return loops.at(std::countr_zero(element_size));
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(find_simple_loop);
HWY_EXPORT(find_where_loop);

LoopFunction simple_loop(FunctionId function, ElementType type) {
  return HWY_DYNAMIC_DISPATCH(find_simple_loop)(function, type);
}

LoopFunction where_loop(size_t element_size) {
  return HWY_DYNAMIC_DISPATCH(find_where_loop)(element_size);
}

}  // namespace graphmill::vector
#endif
