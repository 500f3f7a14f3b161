// The two halves of a p-norm, for the ops that sum in between.
#pragma once

#include "import/onnx/node_context.h"

namespace graphmill::onnx {

inline Term absolute_power(Term x, double p) {
  if (!(p > 0)) fail(ErrorKind::bad_model, "p must be positive, but is {}", p);
  if (p == 2) return x * x;
  return p == 1 ? abs(x) : pow(abs(x), p);
}

inline Term root(Term x, double p) {
  if (p == 2) return sqrt(x);
  return p == 1 ? x : pow(x, 1 / p);
}

}  // namespace graphmill::onnx
