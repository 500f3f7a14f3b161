// Complex numbers, their magnitudes and Fourier transforms. All other arithmetic is done on pairs of floats.
#pragma once

#include "ir/op.h"

namespace graphmill {

struct FourierAttributes {
  int64_t axis = -1;
  // An inverse transform divides by the length.
  bool inverse = false;
  // The signal is float32, and its spectrum has only the first length / 2 + 1 elements.
  bool real_signal = false;
  void visit(AttributeVisitor& visitor) {
    visitor.field("axis", axis);
    visitor.field("inverse", inverse);
    visitor.field("real_signal", real_signal);
  }
};

// In float64, where the squares neither overflow nor vanish.
float magnitude_of(double real, double imaginary);

namespace ops {
extern const Op as_pairs;
extern const Op as_complex;
extern const Op magnitude;
extern const Op fourier;
extern const Op pair_fourier;
}  // namespace ops

void register_complex_ops(OpList& list);

}  // namespace graphmill
