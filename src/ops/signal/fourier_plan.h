// Discrete Fourier transforms of one length, in time n log n whatever its factors.
#pragma once

#include <complex>
#include <cstdint>
#include <unsupported/Eigen/FFT>
#include <vector>

namespace graphmill {

class FourierPlan {
 public:
  using Line = std::vector<std::complex<double>>;

  // An inverse transform divides by the length.
  FourierPlan(std::int64_t length, bool is_inverse);

  // Both have the plan's length.
  void transform(const Line& line, Line& result);

 private:
  void convolve(const Line& line, Line& result);

  bool is_inverse_;
  Eigen::FFT<double> eigen_;
  // The rest is for Bluestein's method, which makes a convolution of the transform. Empty where that is not
  // used.
  Line chirp_;
  Line filter_spectrum_;
  Line padded_;
  Line spectrum_;
};

}  // namespace graphmill
