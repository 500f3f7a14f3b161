#include "ops/signal/fourier_plan.h"

#include <algorithm>
#include <bit>
#include <numbers>

namespace graphmill {
namespace {

// Eigen's time goes with the length times its largest prime factor, and nothing can stop it meanwhile.
bool has_large_factor(std::int64_t length) {
  constexpr std::int64_t largest_cheap_factor = 128;
  for (std::int64_t factor = 2; factor <= largest_cheap_factor && length > 1; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length > 1;
}

}  // namespace

FourierPlan::FourierPlan(std::int64_t length, bool is_inverse) : is_inverse_(is_inverse) {
  if (!has_large_factor(length)) return;
  const size_t size = std::bit_ceil(static_cast<size_t>((2 * length) - 1));
  const double unit = (is_inverse ? std::numbers::pi : -std::numbers::pi) / static_cast<double>(length);
  chirp_.resize(length);
  padded_.resize(size);
  for (std::int64_t index = 0; index < length; ++index) {
    // Whole turns are dropped exactly, since a large angle would lose its last digits.
    chirp_[index] = std::polar(1.0, unit * static_cast<double>(index * index % (2 * length)));
    padded_[index] = padded_[(size - index) % size] = std::conj(chirp_[index]);
  }
  eigen_.fwd(filter_spectrum_, padded_);
}

void FourierPlan::transform(const Line& line, Line& result) {
  if (!chirp_.empty()) {
    convolve(line, result);
  } else if (line.size() == 1) {
    // Eigen cannot plan this one.
    result = line;
  } else if (is_inverse_) {
    eigen_.inv(result.data(), line.data(), std::ssize(line));
  } else {
    eigen_.fwd(result.data(), line.data(), std::ssize(line));
  }
}

void FourierPlan::convolve(const Line& line, Line& result) {
  const auto end = std::ranges::transform(line, chirp_, padded_.begin(), std::multiplies()).out;
  std::fill(end, padded_.end(), 0);
  eigen_.fwd(spectrum_, padded_);
  std::ranges::transform(spectrum_, filter_spectrum_, spectrum_.begin(), std::multiplies());
  eigen_.inv(padded_, spectrum_);
  const double scale = is_inverse_ ? 1 / static_cast<double>(line.size()) : 1;
  for (size_t index = 0; index < line.size(); ++index) result[index] = padded_[index] * chirp_[index] * scale;
}

}  // namespace graphmill
