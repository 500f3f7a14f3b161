// Where element_loop_for finds its loops. Each is for the instruction set in use, and null where there is
// none.
#pragma once

#include "engines/vector/elementwise/element_loop.h"
#include "ops/elementwise/activation.h"
#include "ops/elementwise/functions.h"

namespace graphmill::vector {

using LoopFunction = decltype(ElementLoop::run);

// The constant exponents that Pow has a loop for.
enum class Power : std::uint8_t { inverse, half, square, cube };

// From the fast formulas. An activation's parameters are alpha and beta, and ReluGradient's is the leak.
LoopFunction formula_loop(FunctionId function, ElementType type);
LoopFunction activation_loop(ActivationKind kind, ElementType type);
LoopFunction power_loop(Power power, ElementType type);
LoopFunction relu_gradient_loop(ElementType type);

// From the exact formulas, where these are simple enough for the compiler to vectorise.
LoopFunction simple_loop(FunctionId function, ElementType type);
LoopFunction where_loop(size_t element_size);

// Both types are convertible.
ElementLoop cast_loop(ElementType from, ElementType to);

}  // namespace graphmill::vector
