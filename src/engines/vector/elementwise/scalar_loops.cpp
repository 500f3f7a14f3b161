// Loops over the exact formulas, for what has no vector loop.
#include "engines/vector/elementwise/loop_tables.h"
#include "engines/vector/elementwise/stored_types.h"
#include "ops/elementwise/plain_definitions.h"

namespace graphmill::vector {
namespace {

template <typename T>
T element_of(const Run& run, int64_t index) {
  return static_cast<const T*>(run.data)[run.repeats ? 0 : index];
}

template <typename Definition, typename T>
void map_exactly(const Run* operands, void* target, int64_t count,
                 const ElementLoop::Parameters& /*parameters*/) {
  auto* results = static_cast<T*>(target);
  for (int64_t index = 0; index < count; ++index) {
    const T first = element_of<T>(operands[0], index);
    if constexpr (arity_of<Definition> == 1) {
      results[index] = static_cast<T>(Definition::exact(first));
    } else {
      results[index] = static_cast<T>(Definition::exact(first, element_of<T>(operands[1], index)));
    }
  }
}

template <typename Definition>
LoopFunction scalar_loop_of(ElementType type) {
  return with_stored_type(type, []<typename T>(T) -> LoopFunction {
    constexpr FunctionFacts facts = Definition::facts;
    if constexpr (arity_of<Definition> <= 2 && !gives_truth<Definition> &&
                  (std::is_integral_v<T> ? facts.divides : facts.takes != Takes::integers)) {
      return map_exactly<Definition, T>;
    } else {
      return nullptr;
    }
  });
}

template <typename Base, typename Exponent>
void raise_integers(const Run* operands, void* target, int64_t count,
                    const ElementLoop::Parameters& /*parameters*/) {
  for (int64_t index = 0; index < count; ++index) {
    static_cast<Base*>(target)[index] = plain::Pow::of_integers(element_of<Base>(operands[0], index),
                                                                element_of<Exponent>(operands[1], index));
  }
}

}  // namespace

LoopFunction scalar_loop(FunctionId function, ElementType type) {
  static constexpr LoopFunction (*finders[])(ElementType) = {
#define GRAPHMILL_FUNCTION(Name, name, ...) scalar_loop_of<plain::Name>,
#include "ops/elementwise/functions.def"
#undef GRAPHMILL_FUNCTION
  };
  return finders[static_cast<size_t>(function)](type);
}

LoopFunction integer_power_loop(ElementType base, ElementType exponent) {
  LoopFunction loop = nullptr;
  with_wide_integer(base, [&]<typename Base>(Base) {
    with_wide_integer(exponent, [&]<typename Exponent>(Exponent) { loop = raise_integers<Base, Exponent>; });
  });
  return loop;
}

}  // namespace graphmill::vector
