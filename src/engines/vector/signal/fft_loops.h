// Fourier transforms of several lines at once, with one line in each lane of a vector.
#pragma once

#include "engines/vector/matrix/tasks.h"
#include "engines/vector/signal/fft_plan.h"
#include "ops/common/loops.h"

namespace graphmill::vector {

// The lines of a tensor whose elements have a real part and perhaps an imaginary one.
struct SignalLines {
  void* data;
  Lines lines;
  int64_t parts;
};

struct FftJob {
  SignalLines from;
  SignalLines to;
  bool is_inverse;
  // The spectrum is given, or wanted, only up to its middle.
  bool is_real;
  // Whether the lines go one by one, not a vector at a time.
  bool is_narrow;
};

// No instruction set in use has wider vectors.
constexpr int64_t widest_vector_bytes = 64;

// `buffers` has room for twice `buffer_points` complex vectors, or numbers if the job is narrow. Says whether
// all results are finite.
bool transform_lines(const FftJob& job, const FftPlan<float>& plan, Range lines, float* buffers);
bool transform_lines(const FftJob& job, const FftPlan<double>& plan, Range lines, double* buffers);

}  // namespace graphmill::vector
