// Works out real shapes: all static ones when the feeds' shapes change, and a late step's when it is reached.
#pragma once

#include "plan/program.h"

namespace graphmill {

// The symbols' sizes. Fails on a feed whose type or shape does not suit its input.
Bindings bind_symbols(const Program& program, std::span<const Tensor> feeds);

// Sets the shape of each static value in `values`, which has one for each slot. Type rules run again wherever
// a symbol is involved, which checks what compilation had to assume.
void bind_static_shapes(const Program& program, const Bindings& bindings, std::span<TensorView> values);

// The step's output types, from its inputs in `values`, elements included.
std::vector<TensorType> late_output_types(const Program& program, const Step& step, const Bindings& bindings,
                                          std::span<const TensorView> values);

}  // namespace graphmill
