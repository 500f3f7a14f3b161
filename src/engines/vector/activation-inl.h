// Activations on vectors, for the elementwise kernels and for epilogues.
#if defined(GRAPHMILL_VECTOR_ACTIVATION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRAPHMILL_VECTOR_ACTIVATION_INL_H
#undef GRAPHMILL_VECTOR_ACTIVATION_INL_H
#else
#define GRAPHMILL_VECTOR_ACTIVATION_INL_H
#endif

#include "engines/vector/lanes-inl.h"
#include "ops/elementwise/activation.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {

// The definition of an activation as a function object, called as function(d, x).
template <typename Definition>
struct ActivationFunction {
  float alpha;
  float beta;

  HWY_INLINE Vector operator()(Floats /*d*/, Vector vector) const {
    const formulas::Lanes x = vector;
    if constexpr (Definition::facts.parameter_count() == 0) {
      return Definition::fast(x).raw;
    } else if constexpr (Definition::facts.parameter_count() == 1) {
      return Definition::fast(x, alpha).raw;
    } else {
      return Definition::fast(x, alpha, beta).raw;
    }
  }
};

struct NoActivation {
  HWY_INLINE Vector operator()(Floats /*d*/, Vector x) const { return x; }
};

// Calls body(function) with the activation's ActivationFunction, so that a loop in `body` holds no switch.
// The body is compiled once for each kind. As a lambda it needs HWY_ATTR.
template <typename Body>
HWY_INLINE auto with_activation(const Activation& activation, const Body& body) {
  switch (activation.kind) {
    case ActivationKind::none:
      break;
#define GRAPHMILL_ACTIVATION(Name, name, ...) \
  case ActivationKind::name:                  \
    return body(ActivationFunction<formulas::Name>{activation.alpha, activation.beta});
#include "ops/elementwise/activation.def"
#undef GRAPHMILL_ACTIVATION
  }
  return body(NoActivation());
}

HWY_INLINE Vector activate(Floats d, Vector x, const Activation& activation) {
  return with_activation(activation, [&](auto function) HWY_ATTR { return function(d, x); });
}

// Activates `count` floats, possibly in place. Out of line, for kinds too large for a kernel's registers.
HWY_NOINLINE inline void activate_floats(const float* source, float* target, int64_t count,
                                         const Activation& activation) {
  with_activation(activation, [&](auto function) HWY_ATTR { map_floats(source, target, count, function); });
}

}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
