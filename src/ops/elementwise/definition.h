// How an elementwise function is defined. One entry in a .def file of this folder gives the op with its type
// rule and plain kernel, the vector loop, and a place in fused regions:
//
//   GRAPHMILL_FUNCTION(Exp, exp, {              // The op "Exp", which code calls ops::exp.
//     static constexpr FunctionFacts facts = {.summary = "e to the power of x.", .error = {.steps = 2}};
//     static double exact(double x) { return std::exp(x); }
//     GRAPHMILL_FAST(Lanes x) { return exp(x); }
//   })
//
// - `exact` is the oracle, so it shares no code with the fast formula. It takes doubles, or is a template
//   where the op takes more than floats. The op gives bool if it does. For integers, bools and comparisons
//   the compiler makes the vector loops from it.
// - GRAPHMILL_FAST is optional, and defines `fast`, for float32 and float64. `Lanes` is a template parameter:
//   each engine brings its own type, with the operators and functions of engines/vector/lanes-inl.h. Without
//   it, or for float64 with `is_fast_in_float32_only`, a scalar loop runs `exact` on all threads.
// - `follow` is optional, and does the same to the symbolic integers of shape arithmetic.
// - `infer` and `kernel` replace the usual type rule and plain kernel, for the few ops that these do not fit.
//
// A GRAPHMILL_ACTIVATION is written in the same way. It becomes a kind of the op Activate, and so also runs
// in the epilogues of matmuls and convolutions. The builder and the text form know it by its name.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/common/contents.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/functions.h"

namespace graphmill {

template <typename Definition>
constexpr int arity_of = count_inputs(Definition::facts.inputs).required;

template <typename Definition>
concept gives_truth = std::same_as<decltype(Definition::exact(0)), bool> ||
                      std::same_as<decltype(Definition::exact(0, 0)), bool>;

}  // namespace graphmill

namespace graphmill::elementwise {

constexpr double float_step = std::numeric_limits<float>::epsilon();
constexpr double least_float = std::numeric_limits<float>::denorm_min();
// Where a fast formula multiplies by a subnormal gate, which has few digits.
constexpr double subnormal_gate_error = 128 * least_float;

// The type rules and kernels that do not follow from `exact`.
void infer_pow(TypeContext& context);
void run_pow(KernelContext& context);
void infer_prelu(TypeContext& context);
void infer_where(TypeContext& context);
void run_where(KernelContext& context);
Value* chosen_branch(const Node& where);
void run_equal(KernelContext& context);
void run_not_equal(KernelContext& context);
void run_shift_left(KernelContext& context);
void run_shift_right(KernelContext& context);

// Rounds towards zero.
Dim truncate_divide(const Dim& dividend, const Dim& divisor);
double log_gamma_of(double x);
double digamma_of(double x);

}  // namespace graphmill::elementwise
