#include "engines/vector/elementwise_loops.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/elementwise_loops.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/activation-inl.h"
#include "engines/vector/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

using formulas::Lanes;

template <typename Definition>
void unary_loop(const Runs& runs, float* target, int64_t count) {
  map_floats(dense_floats(runs[0], target, count), target, count,
             [](Floats /*d*/, Vector x) GRAPHMILL_LOOP_BODY { return Definition::fast(Lanes(x)).raw; });
}

template <typename Definition, size_t... input>
void broadcasting_loop(const Runs& runs, float* target, int64_t count) {
  float spread[sizeof...(input)][lanes];
  const RunReader readers[] = {RunReader(runs[input], spread[input])...};
  for_each_vector(count, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    const Lanes result = Definition::fast(Lanes(readers[input].load(index, width))...);
    store_up_to(result.raw, Floats(), target + index, width);
  });
}

using FunctionLoop = void (*)(const Runs& runs, float* target, int64_t count);

template <typename Definition>
constexpr FunctionLoop loop_of() {
  constexpr int arity = count_inputs(Definition::facts.inputs).required;
  if constexpr (!HasFastFormula<Definition>) {
    return nullptr;
  } else if constexpr (arity == 1) {
    return unary_loop<Definition>;
  } else if constexpr (arity == 2) {
    return broadcasting_loop<Definition, 0, 1>;
  } else {
    return broadcasting_loop<Definition, 0, 1, 2>;
  }
}

void apply_function(FunctionId function, const Runs& runs, float* target, int64_t count) {
  static constexpr FunctionLoop loops[] = {
#define GRAPHMILL_FUNCTION(Name, name, ...) loop_of<formulas::Name>(),
#include "ops/elementwise/functions.def"
#undef GRAPHMILL_FUNCTION
  };
  loops[static_cast<size_t>(function)](runs, target, count);
}

template <Power power>
HWY_INLINE Vector raise(Floats /*d*/, Vector base) {
  const Lanes x = base;
  switch (power) {
    case Power::inverse:
      return (1 / x).raw;
    // Unlike the root, it is positive at -0 and at -infinity.
    case Power::half:
      return abs(where(x == -infinity, x, sqrt(x))).raw;
    case Power::square:
      return (x * x).raw;
    case Power::cube:
      return (x * x * x).raw;
  }
}

template <Power power>
void power_loop(const float* source, float* target, int64_t count) {
  map_floats(source, target, count,
             [](Floats d, Vector x) GRAPHMILL_LOOP_BODY { return raise<power>(d, x); });
}

void apply_power(Power power, const float* source, float* target, int64_t count) {
  static constexpr std::array loops = {power_loop<Power::inverse>, power_loop<Power::half>,
                                       power_loop<Power::square>, power_loop<Power::cube>};
  loops[static_cast<size_t>(power)](source, target, count);
}

void choose_floats(const Runs& runs, float* target, int64_t count) {
  const Floats d;
  const hn::RebindToSigned<Floats> integers;
  const hn::Rebind<std::uint8_t, Floats> bytes;
  const auto* conditions = static_cast<const std::uint8_t*>(runs[0].data);
  const bool condition_repeats = runs[0].repeats;
  float spread[2][lanes];
  const RunReader if_true(runs[1], spread[0]);
  const RunReader if_false(runs[2], spread[1]);
  for_each_vector(count, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    std::uint8_t flags[lanes] = {};
    if (condition_repeats) {
      std::memset(flags, *conditions, lanes);
    } else {
      std::memcpy(flags, conditions + index, width);
    }
    const auto holds = hn::Gt(hn::PromoteTo(integers, hn::LoadU(bytes, flags)), hn::Zero(integers));
    const Vector chosen =
        hn::IfThenElse(hn::RebindMask(d, holds), if_true.load(index, width), if_false.load(index, width));
    store_up_to(chosen, d, target + index, width);
  });
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(activate_floats);
HWY_EXPORT(apply_power);
HWY_EXPORT(apply_function);
HWY_EXPORT(choose_floats);

void apply(const Activation& activation, const float* source, float* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(activate_floats)(source, target, count, activation);
}

void apply(Power power, const float* source, float* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(apply_power)(power, source, target, count);
}

void apply(FunctionId function, const Runs& runs, float* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(apply_function)(function, runs, target, count);
}

void choose(const Runs& runs, float* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(choose_floats)(runs, target, count);
}

}  // namespace graphmill::vector
#endif
