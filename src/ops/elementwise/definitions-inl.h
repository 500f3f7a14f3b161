// Makes a struct of each definition, in the namespace that includes this. So it has no guard. The includer
// first includes definition.h, and says with GRAPHMILL_FAST_INLINE how its compiler is to treat the fast
// formulas.

using namespace ::graphmill::elementwise;  // NOLINT(google-build-using-namespace)

#define GRAPHMILL_FAST      \
  template <typename Lanes> \
  static GRAPHMILL_FAST_INLINE Lanes fast
#define GRAPHMILL_FUNCTION(Name, name, ...) struct Name __VA_ARGS__;
#define GRAPHMILL_ACTIVATION GRAPHMILL_FUNCTION

#include "ops/elementwise/functions.def"
// Activations may use the functions.
#include "ops/elementwise/activation.def"

#undef GRAPHMILL_ACTIVATION
#undef GRAPHMILL_FUNCTION
#undef GRAPHMILL_FAST
#undef GRAPHMILL_FAST_INLINE
