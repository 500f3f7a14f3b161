#include "engines/vector/gradient_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/vector/gradient_loops.cpp"
#include <hwy/foreach_target.h>

#include "engines/vector/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graphmill::vector::HWY_NAMESPACE {
namespace {

void scale_by_slope(const Runs& runs, float leak, float* target, int64_t count) {
  const Floats d;
  float spread[2][lanes];
  const RunReader gradients(runs[0], spread[0]);
  const RunReader inputs(runs[1], spread[1]);
  for_each_vector(count, [&](int64_t index, int64_t width) GRAPHMILL_LOOP_BODY {
    const Vector slope =
        hn::IfThenElse(hn::Gt(inputs.load(index, width), hn::Zero(d)), hn::Set(d, 1), hn::Set(d, leak));
    store_up_to(hn::Mul(gradients.load(index, width), slope), d, target + index, width);
  });
}

}  // namespace
}  // namespace graphmill::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphmill::vector {

HWY_EXPORT(scale_by_slope);

void relu_gradient(const Runs& runs, float leak, float* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(scale_by_slope)(runs, leak, target, count);
}

}  // namespace graphmill::vector
#endif
