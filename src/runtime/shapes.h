// Works out real shapes: the static ones, whenever the feeds' shapes change.
#pragma once

#include "plan/program.h"

namespace graphmill {

// A dataset read whose outputs bring in symbols, and the shapes that it is about to give.
struct PeekedRead {
  const Step* step = nullptr;
  std::vector<Shape> shapes;
};

// Without shapes.
std::vector<PeekedRead> reads_to_peek_at(const Program& program);

// The symbols' sizes. Fails on a feed whose type or shape does not suit its input.
Bindings bind_symbols(const Program& program, std::span<const Tensor> feeds,
                      std::span<const PeekedRead> reads);

// Sets the shape of each static value in `values`, which has one for each slot. Type rules run again wherever
// a symbol is involved, which checks what compilation had to assume.
void bind_static_shapes(const Program& program, const Bindings& bindings, std::span<TensorView> values);

TensorType evaluated(TensorType type, const Bindings& bindings);
// Later steps were planned with the expected type, so any other outcome must stop the run.
void require_expected(const TensorType& found, const TensorType& expected);

// Quicker than == on the few axes of a loop's values.
inline bool same_shape(const Shape& first, const Shape& second) {
  const size_t rank = first.size();
  if (rank != second.size()) return false;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (first[axis] != second[axis]) return false;
  }
  return true;
}

}  // namespace graphmill
