// The loops of the fast formulas.
#include "engines/vector/elementwise/loop_tables.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/elementwise/formula_loops.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

using formulas::Lanes;
using Parameters = ElementLoop::Parameters;

// A repeating element is spread over a vector and read with its index masked away, so one loop without
// branches serves every mix of operands.
template <typename Definition, int parameter_count, size_t... input>
void map_formula(const Run* operands, void* target, int64_t count, const Parameters& parameters) {
  const Floats d;
  float spread[sizeof...(input)][lanes];
  const auto source_of = [&](size_t index) HWY_ATTR -> const float* {
    const auto* data = static_cast<const float*>(operands[index].data);
    if (!operands[index].repeats) return data;
    hn::StoreU(hn::Set(d, *data), d, spread[index]);
    return spread[index];
  };
  const float* const sources[] = {source_of(input)...};
  const int64_t masks[] = {(operands[input].repeats ? 0 : -1)...};
  const auto alpha = static_cast<float>(parameters[0]);
  const auto beta = static_cast<float>(parameters[1]);
  const auto compute = [&](int64_t index, int64_t width) HWY_ATTR __attribute__((always_inline)) {
    const auto call = [&](auto... numbers) HWY_ATTR __attribute__((always_inline)) {
      return Definition::fast(Lanes(load_up_to(d, sources[input] + (index & masks[input]), width))...,
                              numbers...)
          .raw;
    };
    float* results = static_cast<float*>(target) + index;
    if constexpr (parameter_count == 0) store_up_to(call(), d, results, width);
    if constexpr (parameter_count == 1) store_up_to(call(alpha), d, results, width);
    if constexpr (parameter_count == 2) store_up_to(call(alpha, beta), d, results, width);
  };
  int64_t index = 0;
  for (; index + lanes <= count; index += lanes) compute(index, lanes);
  if (index < count) compute(index, count - index);
}

template <typename Definition>
constexpr LoopFunction loop_of() {
  constexpr int arity = count_inputs(Definition::facts.inputs).required;
  if constexpr (!HasFastFormula<Definition> || arity > 2 || Definition::facts.takes == Takes::anything) {
    return nullptr;
  } else if constexpr (arity == 1) {
    return map_formula<Definition, 0, 0>;
  } else {
    return map_formula<Definition, 0, 0, 1>;
  }
}

LoopFunction find_formula_loop(FunctionId function) {
  static constexpr LoopFunction loops[] = {
#define GRAPHMILL_FUNCTION(Name, name, ...) loop_of<formulas::Name>(),
#include "ops/elementwise/functions.def"
#undef GRAPHMILL_FUNCTION
  };
  return loops[static_cast<size_t>(function)];
}

LoopFunction find_activation_loop(ActivationKind kind) {
  static constexpr LoopFunction loops[] = {
      nullptr,
#define GRAPHMILL_ACTIVATION(Name, name, ...) \
  map_formula<formulas::Name, formulas::Name::facts.parameter_count(), 0>,
#include "ops/elementwise/activation.def"
#undef GRAPHMILL_ACTIVATION
  };
  return loops[static_cast<size_t>(kind)];
}

template <Power power>
struct Raise {
  static HWY_INLINE Lanes fast(Lanes x) {
    switch (power) {
      case Power::inverse:
        return 1 / x;
      // Unlike the root, it is positive at -0 and at -infinity.
      case Power::half:
        return abs(where(x == -infinity, x, sqrt(x)));
      case Power::square:
        return x * x;
      case Power::cube:
        return x * x * x;
    }
  }
};

LoopFunction find_power_loop(Power power) {
  static constexpr std::array loops = {
      map_formula<Raise<Power::inverse>, 0, 0>, map_formula<Raise<Power::half>, 0, 0>,
      map_formula<Raise<Power::square>, 0, 0>, map_formula<Raise<Power::cube>, 0, 0>};
  return loops[static_cast<size_t>(power)];
}

struct ReluGradient {
  static HWY_INLINE Lanes fast(Lanes gradient, Lanes x, float leak) {
    return gradient * where(x > 0, 1, leak);
  }
};

LoopFunction find_relu_gradient_loop() {
  return map_formula<ReluGradient, 1, 0, 1>;
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(find_formula_loop);
HWY_EXPORT(find_activation_loop);
HWY_EXPORT(find_power_loop);
HWY_EXPORT(find_relu_gradient_loop);

LoopFunction formula_loop(FunctionId function, ElementType type) {
  return type == ElementType::float32 ? HWY_DYNAMIC_DISPATCH(find_formula_loop)(function) : nullptr;
}

LoopFunction activation_loop(ActivationKind kind, ElementType type) {
  return type == ElementType::float32 ? HWY_DYNAMIC_DISPATCH(find_activation_loop)(kind) : nullptr;
}

LoopFunction power_loop(Power power, ElementType type) {
  return type == ElementType::float32 ? HWY_DYNAMIC_DISPATCH(find_power_loop)(power) : nullptr;
}

LoopFunction relu_gradient_loop(ElementType type) {
  return type == ElementType::float32 ? HWY_DYNAMIC_DISPATCH(find_relu_gradient_loop)() : nullptr;
}

}  // namespace graphmill::vector
#endif
