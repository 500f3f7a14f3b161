#include "engines/vector/signal/fft_plan.h"

#include <bit>
#include <numbers>

#include "base/pacer.h"
#include "ir/evaluate.h"
#include "ops/signal/complex.h"

namespace graphmill::vector {
namespace {

// Calls take(radix) for as many radices as divide the number, and gives what is left.
template <typename Take>
int64_t take_radices(int64_t number, const Take& take) {
  for (; number % 4 == 0 && number > 1; number /= 4) take(4);
  for (int radix = 2; radix <= largest_radix && number > 1; ++radix) {
    for (; number % radix == 0; number /= radix) take(radix);
  }
  return number;
}

// exp(-2 pi i step / steps), exact at the quarter turns.
std::complex<double> root_of_unity(int64_t step, int64_t steps) {
  const int64_t quarters = 4 * (step % steps);
  const double fraction = static_cast<double>(quarters % steps) / static_cast<double>(steps);
  std::complex<double> root = std::polar(1.0, -std::numbers::pi / 2 * fraction);
  for (int64_t turn = 0; turn < quarters / steps; ++turn) root = {root.imag(), -root.real()};
  return root;
}

template <typename T>
std::vector<std::complex<T>> roots_of_unity(int64_t count, int64_t steps) {
  std::vector<std::complex<T>> roots(count);
  Pacer pacer;
  for (int64_t step = 0; step < count; ++step) {
    pacer.count();
    roots[step] = std::complex<T>(root_of_unity(step, steps));
  }
  return roots;
}

}  // namespace

FftSizes::FftSizes(int64_t signal_length, bool is_real)
    : length(signal_length),
      is_halved(is_real && length % 2 == 0),
      points(is_halved ? length / 2 : length),
      padded_points(take_radices(points, [](int /*radix*/) {}) > 1
                        ? static_cast<int64_t>(std::bit_ceil<std::uint64_t>(2 * points - 1))
                        : points) {}

template <typename T>
FftPlan<T>::FftPlan(const FftSizes& sizes)
    : FftSizes(sizes),
      roots(roots_of_unity<T>(padded_points, padded_points)),
      half_roots(roots_of_unity<T>(is_halved ? points + 1 : 0, length)) {
  take_radices(padded_points, [&](int radix) { radices.push_back(radix); });
  if (padded_points == points) return;
  std::vector<std::complex<double>> filter(padded_points);
  for (int64_t index = 0; index < points; ++index) {
    const std::complex<double> root = root_of_unity(index * index, 2 * points);
    chirp.emplace_back(root);
    filter[index] = std::conj(root) / static_cast<double>(padded_points);
    filter[(padded_points - index) % padded_points] = filter[index];
  }
  const Tensor spectrum = evaluate(ops::pair_fourier,
                                   {TensorView{ElementType::float64, {padded_points, 2}, filter.data()},
                                    Tensor::from_integers(ElementType::int64, {1}, {0})},
                                   FourierAttributes{});
  const std::span values(spectrum.as<std::complex<double>>(), padded_points);
  filter_spectrum = {values.begin(), values.end()};
}

template struct FftPlan<float>;
template struct FftPlan<double>;

}  // namespace graphmill::vector
