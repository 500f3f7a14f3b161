// The tables for fast Fourier transforms of one length.
#pragma once

#include <complex>
#include <vector>

#include "base/element_type.h"

namespace graphmill::vector {

// A butterfly takes time in the square of its radix, so larger prime factors go to Bluestein's method.
constexpr int largest_radix = 47;

// How a transform is reduced to a complex one.
struct FftSizes {
  FftSizes(int64_t signal_length, bool is_real);

  // Enough complex numbers for any stage of one line.
  int64_t buffer_points() const { return padded_points + 1; }

  int64_t length;
  // A real signal of even length is transformed as half as many complex numbers.
  bool is_halved;
  int64_t points;
  // More than `points` where Bluestein's method makes a convolution of the transform.
  int64_t padded_points;
};

template <typename T>
struct FftPlan : FftSizes {
  explicit FftPlan(const FftSizes& sizes);

  // Their product is `padded_points`.
  std::vector<int> radices;
  // exp(-2 pi i k / padded_points).
  std::vector<std::complex<T>> roots;
  // exp(-2 pi i k / length) up to k = points, for a halved signal.
  std::vector<std::complex<T>> half_roots;
  // For Bluestein's method. The filter's spectrum is divided by its length.
  std::vector<std::complex<T>> chirp;
  std::vector<std::complex<T>> filter_spectrum;
};

}  // namespace graphmill::vector
