// Fourier transforms, and the windows and filters that go with them.
#include <numbers>

#include "import/onnx/converters.h"
#include "import/onnx/data_types.h"
#include "import/onnx/layout_pieces.h"
#include "ops/common/type_rules.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/indexing/indexing.h"
#include "ops/shape/shape.h"
#include "ops/signal/complex.h"

namespace graphmill::onnx {
namespace {

Value* dft(NodeContext& node) {
  Value* axis = node.opset() < 20 ? list(node, {node.integer("axis", 1)}) : node.optional_input(2);
  return node.add(ops::pair_fourier,
                  {node.input(0), axis != nullptr ? axis : list(node, {-2}), node.optional_input(1)},
                  FourierAttributes{.inverse = node.flag("inverse"), .real_signal = node.flag("onesided")});
}

Value* as_count(NodeContext& node, Value* x) {
  return reshape_to(node, cast(node, x, ElementType::int64), {1});
}

Value* stft(NodeContext& node) {
  Value* signal = widen(node, node.input(0));
  // PyTorch leaves out the last axis of a real signal.
  if (signal->type().has_rank(2)) signal = insert_axes(node, signal, {2});
  require_rank(signal->type(), 3, "the signal");
  Value* step = as_count(node, node.input(1));
  Value* window = node.optional_input(2);
  Value* length = node.optional_input(3);
  length = length != nullptr ? as_count(node, length)
                             : (window != nullptr ? size_on(node, window, 0) : size_on(node, signal, 1));
  Value* slack = node.add(ops::sub, {size_on(node, signal, 1), length});
  Value* frame_count = node.add(ops::div, {node.add(ops::add, {slack, step}), step});
  Value* starts = insert_axes(node, node.add(ops::mul, {range_below(node, frame_count), step}), {1});
  Value* frames = node.add(ops::gather, {signal, node.add(ops::add, {starts, range_below(node, length)})},
                           AxisAttributes{1});
  if (window != nullptr)
    frames = node.add(ops::mul, {frames, reshape(node, widen(node, window), {length, list(node, {1})})});
  Value* spectra = node.add(ops::pair_fourier, {frames, list(node, {2})},
                            FourierAttributes{.real_signal = node.flag("onesided", true)});
  return cast(node, spectra, element_of(node.input(0)));
}

// Windows and filters are computed in float64.
Value* precise(NodeContext& node, Value* x) {
  return cast(node, x, ElementType::float64);
}

Value* in_output_type(NodeContext& node, Value* x) {
  return cast(node, x, element_type_of(node.integer("output_datatype", data_type_named("float"))));
}

// The sum of weights[k] * cos(2 pi k n / period).
Value* cosine_window(NodeContext& node, const std::vector<double>& weights) {
  Value* size = node.input(0);
  Value* period = with_scalar(node, ops::sub, precise(node, size), node.flag("periodic", true) ? 0 : 1);
  Value* turns = node.add(ops::div, {precise(node, range_below(node, size)), period});
  Value* sum = scalar(node, weights[0], turns);
  for (size_t term = 1; term < weights.size(); ++term) {
    Value* wave = node.add(ops::cos, {with_scalar(node, ops::mul, turns, 2 * std::numbers::pi * term)});
    sum = node.add(ops::add, {sum, with_scalar(node, ops::mul, wave, weights[term])});
  }
  return in_output_type(node, sum);
}

// The mel scale is log(1 + hertz / 700), times a factor that cancels out.
constexpr double mel_corner_hertz = 700;

Value* mel_of(NodeContext& node, Value* hertz) {
  return node.add(
      ops::log,
      {with_scalar(node, ops::add, with_scalar(node, ops::div, precise(node, hertz), mel_corner_hertz), 1)});
}

// Band i is a triangle over the frequency bins edges[i], edges[i + 1] and edges[i + 2].
Value* mel_weight_matrix(NodeContext& node) {
  Value* edge_count = with_scalar(node, ops::add, node.input(0), 2);
  Value* length = node.input(1);
  Value* lowest = mel_of(node, node.input(3));
  Value* step = node.add(
      ops::div, {node.add(ops::sub, {mel_of(node, node.input(4)), lowest}), precise(node, edge_count)});
  Value* mels =
      node.add(ops::add, {node.add(ops::mul, {precise(node, range_below(node, edge_count)), step}), lowest});
  Value* hertz = with_scalar(node, ops::mul, node.add(ops::expm1, {mels}), mel_corner_hertz);
  Value* scaled = node.add(ops::mul, {hertz, with_scalar(node, ops::add, precise(node, length), 1)});
  Value* edges = node.add(ops::floor, {node.add(ops::div, {scaled, precise(node, node.input(2))})});

  Value* bin_count = with_scalar(node, ops::add, with_scalar(node, ops::div, length, 2), 1);
  Value* bins = insert_axes(node, precise(node, range_below(node, bin_count)), {1});
  Value* peaks = slice_on(node, edges, 0, 1, -1);
  Value* feet = node.add(ops::where, {node.add(ops::less, {bins, peaks}), slice_on(node, edges, 0, 0, -2),
                                      slice_on(node, edges, 0, 2, to_the_end)});
  Value* distance = node.add(ops::abs, {node.add(ops::sub, {bins, peaks})});
  Value* width = with_scalar(node, ops::max, node.add(ops::abs, {node.add(ops::sub, {feet, peaks})}), 1);
  Value* height = with_scalar(node, ops::max, node.add(ops::sub, {width, distance}), 0);
  return in_output_type(node, node.add(ops::div, {height, width}));
}

}  // namespace

ConverterTable signal_converters() {
  return {
      {"BlackmanWindow", [](NodeContext& node) { return cosine_window(node, {0.42, -0.5, 0.08}); }},
      {"DFT", dft},
      {"HammingWindow", [](NodeContext& node) { return cosine_window(node, {25.0 / 46, -21.0 / 46}); }},
      {"HannWindow", [](NodeContext& node) { return cosine_window(node, {0.5, -0.5}); }},
      {"MelWeightMatrix", mel_weight_matrix},
      {"STFT", stft},
  };
}

}  // namespace graphmill::onnx
