// Fourier transforms, and the way from a WAV file to speech features.
#include <bit>
#include <cmath>
#include <numbers>

#include "import/tensorflow/converters/array_pieces.h"
#include "import/tensorflow/term.h"
#include "ops/common/size_rules.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/indexing/indexing.h"
#include "ops/linalg/matmul.h"
#include "ops/signal/complex.h"
#include "ops/signal/wave.h"

namespace graphmill::tensorflow {
namespace {

// Over the last `rank` axes. A real signal is real along the last one, which goes first, or last in reverse.
template <int rank>
Outputs fourier(NodeContext& node) {
  const bool inverse = node.op().starts_with("I");
  const bool is_real = node.op().find("RFFT") != std::string::npos;
  if (is_real) require_element_count(node.input(1)->type(), rank, "the lengths");
  if (node.type("Tcomplex", ElementType::complex64) != ElementType::complex64 ||
      node.type("Treal", ElementType::float32) != ElementType::float32)
    fail(ErrorKind::unsupported, "only single precision is supported");
  Term x = Term::input(node, 0);
  for (int step = 0; step < rank; ++step) {
    const int64_t axis = inverse ? step - rank : -1 - step;
    std::vector<Value*> length;
    if (is_real) {
      const Term points = Term::input(node, 1).gather({axis});
      const Term needed = (inverse && axis == -1 ? (points / 2.0) + 1.0 : points).cast(ElementType::int64);
      x = {node, required(node, x, needed.apply(ops::less_or_equal, {x.sizes({axis})}),
                          "the input is too short for the transform's length")};
      length.push_back(points);
    }
    x = x.apply(ops::fourier, length, FourierAttributes{axis, inverse, is_real && axis == -1});
  }
  return {x};
}

int64_t positive_integer(const NodeContext& node, std::string_view name,
                         std::optional<int64_t> fallback = {}) {
  const int64_t value = node.integer(name, fallback);
  if (value < 1 || value > largest_symbol_value)
    fail(ErrorKind::bad_model, "{} is not a valid {}", value, name);
  return value;
}

Term size_constant(NodeContext& node, int64_t value) {
  return {node, node.constant(Tensor::from_integers(ElementType::int64, {}, {value}))};
}

Term count_to(const Term& limit) {
  return limit.scalar(0).apply(ops::range, {limit, limit.scalar(1)});
}

Term reals_to(const Term& limit) {
  return count_to(limit).cast(ElementType::float64);
}

// From [samples, channels] to [channels, frames, frequencies], under a periodic Hann window.
Outputs spectrogram(NodeContext& node) {
  const int64_t size = positive_integer(node, "window_size");
  const Term window_size = size_constant(node, size);
  const Term stride = size_constant(node, positive_integer(node, "stride"));
  const Term channels = Term::input(node, 0).transpose({1, 0});
  const Term slack = channels.sizes({1}).apply(ops::squeeze) + stride - window_size;
  const Term starts = count_to(slack.apply(ops::max, {slack.scalar(0)}) / stride) * stride;
  const Term frames =
      channels.apply(ops::gather, {starts.unsqueeze({1}) + count_to(window_size)}, AxisAttributes{1});
  const Term window = 0.5 - ((reals_to(window_size) * (2 * std::numbers::pi / size)).apply(ops::cos) * 0.5);
  Value* length = node.integers({static_cast<int64_t>(std::bit_ceil<std::uint64_t>(size))});
  const Term pairs = (frames * window.cast(ElementType::float32))
                         .apply(ops::fourier, {length}, FourierAttributes{.real_signal = true})
                         .apply(ops::as_pairs);
  const Term power = (pairs * pairs).reduce(Reduction::sum, {-1});
  return {node.flag("magnitude_squared") ? power : power.apply(ops::sqrt)};
}

// Triangles [frequencies, bands], evenly spaced on the mel scale.
Term mel_weights(NodeContext& node, const Term& frequencies, int64_t bands) {
  const double lowest = node.real("lower_frequency_limit", 20);
  const double highest = node.real("upper_frequency_limit", 4000);
  if (!(lowest >= 0 && highest > lowest))
    fail(ErrorKind::bad_model, "{} to {} is not a range of frequencies", lowest, highest);
  // The scale's constant factor cancels.
  constexpr double mel_corner = 700;
  const double lowest_mel = std::log1p(lowest / mel_corner);
  const double spacing = (std::log1p(highest / mel_corner) - lowest_mel) / (bands + 1);
  const Term rate = Term::input(node, 1).cast(ElementType::float64);
  const Term step = rate * 0.5 / (frequencies - 1.0).cast(ElementType::float64);
  const Term indices = reals_to(frequencies).unsqueeze({1});
  const Term places = (((indices * step / mel_corner) + 1.0).apply(ops::log) - lowest_mel) / spacing;
  const Term heights = 1.0 - (places - (reals_to(size_constant(node, bands)) + 1.0)).apply(ops::abs);
  const Term first_index = ((step.scalar(lowest) / step) + 1.5).apply(ops::floor);
  return (indices < first_index).choose(heights.scalar(0), heights.apply(ops::max, {heights.scalar(0)}));
}

Outputs mfcc(NodeContext& node) {
  const int64_t bands = positive_integer(node, "filterbank_channel_count", 40);
  const int64_t coefficients = positive_integer(node, "dct_coefficient_count", 13);
  if (coefficients > bands) fail(ErrorKind::bad_model, "there are more coefficients than filter bands");
  const Term magnitudes = Term::input(node, 0).apply(ops::sqrt);
  const Term weights = mel_weights(node, magnitudes.sizes({2}).apply(ops::squeeze), bands);
  const Term energies = magnitudes.apply(ops::mat_mul, {weights.cast(ElementType::float32)});
  const Term logarithms = energies.apply(ops::max, {energies.scalar(1e-12)}).apply(ops::log);
  const Term angles = (reals_to(size_constant(node, bands)).unsqueeze({1}) + 0.5) *
                      reals_to(size_constant(node, coefficients));
  const Term cosines = (angles * (std::numbers::pi / bands)).apply(ops::cos) * std::sqrt(2.0 / bands);
  return {logarithms.apply(ops::mat_mul, {cosines.cast(ElementType::float32)})};
}

Outputs decode_wave(NodeContext& node) {
  const DecodeWaveAttributes attributes{node.integer("desired_samples", -1),
                                        node.integer("desired_channels", -1)};
  return node.add_all(ops::decode_wave, node.inputs(), attributes);
}

}  // namespace

void add_signal_converters(ConverterTable& table) {
  for (const char* name : {"FFT", "IFFT", "RFFT", "IRFFT"}) table[name] = {fourier<1>};
  for (const char* name : {"FFT2D", "IFFT2D", "RFFT2D", "IRFFT2D"}) table[name] = {fourier<2>};
  for (const char* name : {"FFT3D", "IFFT3D", "RFFT3D", "IRFFT3D"}) table[name] = {fourier<3>};
  table.insert({{"AudioSpectrogram", {spectrogram}},
                {"DecodeWav", {decode_wave, "audio sample_rate"}},
                {"Mfcc", {mfcc}}});
}

}  // namespace graphmill::tensorflow
