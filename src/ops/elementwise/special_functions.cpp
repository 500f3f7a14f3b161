// What the functions of special_functions.def need beside their formulas.
#include <algorithm>
#include <unsupported/Eigen/SpecialFunctions>

#include "ops/elementwise/plain_definitions.h"

namespace graphmill::elementwise {
namespace {

template <typename Shift>
void run_shift(KernelContext& context) {
  const size_t bits = 8 * size_of(context.input(0).type);
  with_wide_integer(context.input(0).type, [&]<typename T>(T) {
    map_elements<T, T>(
        context, [&](T x, T distance) { return Shift::exact(x, std::clamp<T>(distance, 0, bits - 1)); });
  });
}

}  // namespace

// std::lgamma writes the sign to a global variable, so threads would race.
double log_gamma_of(double x) {
  return Eigen::numext::lgamma(x);
}

// Eigen gives NaN at every pole. At zero, TensorFlow gives the limit from the right.
double digamma_of(double x) {
  return x == 0 ? -std::numeric_limits<double>::infinity() : Eigen::numext::digamma(x);
}

void run_shift_left(KernelContext& context) {
  run_shift<plain::ShiftLeft>(context);
}

void run_shift_right(KernelContext& context) {
  run_shift<plain::ShiftRight>(context);
}

}  // namespace graphmill::elementwise
