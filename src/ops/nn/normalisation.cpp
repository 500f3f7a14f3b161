#include "ops/nn/normalisation.h"

#include <algorithm>

#include "base/pacer.h"
#include "ir/op_rules.h"
#include "ops/common/loops.h"
#include "ops/common/type_rules.h"

namespace graphmill {
namespace {

// Gives the output the type of input 0, which must hold floats and have the axis.
void infer_along(TypeContext& context, int64_t axis) {
  const TensorType& x = context.input(0);
  require_float(x, "the input");
  if (x.shape) normalise_axis(axis, x.rank());
  context.add_output({x.element, x.shape});
}

void infer_softmax(TypeContext& context) {
  infer_along(context, context.attributes<SoftmaxAttributes>().axis);
}

struct Softmax {
  template <typename T>
  static void run(KernelContext& context) {
    const auto& attributes = context.attributes<SoftmaxAttributes>();
    const Lines lines(context.input(0).shape, attributes.axis);
    const WideInput<T> x(context, 0);
    const WideOutput<T> y(context.output());
    Pacer pacer;
    for (int64_t line = 0; line < lines.count; ++line) {
      const int64_t begin = lines.offset(line, 0);
      const int64_t end = lines.offset(line, lines.length);
      double largest = x[begin];
      for (int64_t at = begin; at < end; at += lines.stride) largest = std::max<double>(largest, x[at]);
      // The 1 of each largest element would round the others away, and a logarithm needs them.
      double peaks = 0;
      double others = 0;
      for (int64_t at = begin; at < end; at += lines.stride)
        (x[at] == largest ? peaks : others) += std::exp(x[at] - largest);
      const double total = peaks + others;
      const double log_total = std::log1p(peaks - 1 + others);
      for (int64_t at = begin; at < end; at += lines.stride)
        y.set(at, attributes.logarithm ? x[at] - largest - log_total : std::exp(x[at] - largest) / total);
      pacer.count(lines.length);
    }
  }
};

void infer_layer_norm(TypeContext& context) {
  infer_along(context, context.attributes<NormAttributes>().axis);
  const TensorType& x = context.input(0);
  for (const int index : {1, 2}) {
    if (!context.has_input(index)) continue;
    const TensorType& operand = context.input(index);
    const std::string_view what = index == 1 ? "the scale" : "the bias";
    require_element(operand, x.element, what);
    if (x.shape && operand.shape) require_broadcasts_to(*operand.shape, *x.shape, what);
  }
}

struct LayerNorm {
  template <typename T>
  static void run(KernelContext& context) {
    const auto& attributes = context.attributes<NormAttributes>();
    const Shape& shape = context.input(0).shape;
    const Lines lines(shape, attributes.axis);
    const int64_t length = lines.length * lines.stride;
    const WideInput<T> x(context, 0);
    const WideInput<T> scale(context, 1);
    const WideInput<T> bias(context, 2);
    const WideOutput<T> y(context.output());
    Walk scale_walk = Walk::broadcasting(context.has_input(1) ? context.input(1).shape : Shape{}, shape);
    Walk bias_walk = Walk::broadcasting(context.has_input(2) ? context.input(2).shape : Shape{}, shape);
    Pacer pacer;
    for (int64_t begin = 0; begin < y.size(); begin += length) {
      pacer.count(length);
      const int64_t end = begin + length;
      double sum = 0;
      for (int64_t at = begin; at < end; ++at) sum += x[at];
      const double mean = sum / length;
      double squares = 0;
      for (int64_t at = begin; at < end; ++at) squares += (x[at] - mean) * (x[at] - mean);
      const double factor = 1 / std::sqrt((squares / length) + attributes.epsilon);
      for (int64_t at = begin; at < end; ++at) {
        y.set(at, ((x[at] - mean) * factor * scale.at_or(scale_walk.offset(), 1)) +
                      bias.at_or(bias_walk.offset(), -0.0));
        scale_walk.next();
        bias_walk.next();
      }
    }
  }
};

void infer_batch_norm(TypeContext& context) {
  const int64_t axis = context.attributes<NormAttributes>().axis;
  infer_along(context, axis);
  Dim channels = context.input(0).shape ? context.input(0).dim(axis) : Dim::unknown();
  int index = 1;
  for (const std::string_view what : {"the scale", "the bias", "the mean", "the variance"}) {
    const TensorType& operand = context.input(index++);
    require_float(operand, what);
    require_rank(operand, 1, what);
    if (operand.shape)
      channels = require_equal(operand.dim(0), channels, fmt::format("the length of {}", what));
  }
}

struct BatchNorm {
  template <typename T>
  static void run(KernelContext& context) {
    const auto& attributes = context.attributes<NormAttributes>();
    const Lines lines(context.input(0).shape, attributes.axis);
    const WideInput<T> x(context, 0);
    const WideInput<T> scale(context, 1);
    const WideInput<T> bias(context, 2);
    const WideInput<T> mean(context, 3);
    const WideInput<T> variance(context, 4);
    const WideOutput<T> y(context.output());
    Pacer pacer;
    for (int64_t at = 0; at < y.size();) {
      pacer.count(lines.length * lines.stride);
      for (int64_t channel = 0; channel < lines.length; ++channel) {
        const double factor = scale[channel] / std::sqrt(double{variance[channel]} + attributes.epsilon);
        for (const int64_t end = at + lines.stride; at < end; ++at)
          y.set(at, ((double{x[at]} - mean[channel]) * factor) + bias[channel]);
      }
    }
  }
};

void infer_local_response_norm(TypeContext& context) {
  const int64_t size = context.attributes<LocalResponseNormAttributes>().size;
  if (size < 1) fail(ErrorKind::bad_model, "the size must be positive, but is {}", size);
  infer_along(context, 1);
}

struct LocalResponseNorm {
  template <typename T>
  static void run(KernelContext& context) {
    const auto& attributes = context.attributes<LocalResponseNormAttributes>();
    const Lines lines(context.input(0).shape, 1);
    const WideInput<T> x(context, 0);
    const WideOutput<T> y(context.output());
    Pacer pacer;
    for (int64_t line = 0; line < lines.count; ++line) {
      pacer.count(lines.length);
      for (int64_t channel = 0; channel < lines.length; ++channel) {
        const int64_t first = std::max<int64_t>(channel - ((attributes.size - 1) / 2), 0);
        const int64_t end = std::min(channel + (attributes.size / 2) + 1, lines.length);
        const T* neighbours = x.data() + lines.offset(line, first);
        const double squares = dot(neighbours, lines.stride, neighbours, lines.stride, end - first);
        const double base = attributes.bias + (attributes.alpha * squares / attributes.size);
        const int64_t at = lines.offset(line, channel);
        y.set(at, x[at] / std::pow(base, attributes.beta));
      }
    }
  }
};

AxisLink layer_norm_axes(const InputAxis& from) {
  if (from.input != 0) return {};
  const bool is_mixed = from.axis >= normalise_axis(from.node.attributes<NormAttributes>().axis, from.rank());
  return {.kind = is_mixed ? AxisLink::Kind::mixed : AxisLink::Kind::kept, .to = from.axis};
}

}  // namespace

const Op ops::softmax = {.name = "Softmax",
                         .summary = "exp(x) over its sum along the axis, or the logarithm of that.",
                         .default_attributes = defaults_of<SoftmaxAttributes>,
                         .infer = infer_softmax,
                         .kernel = run_on_floats<Softmax>,
                         .in_place_inputs = input_bit(0),
                         .axes = rules::along_axis<SoftmaxAttributes, AxisLink::Kind::mixed>,
                         .relayout = rules::relayout_axis<SoftmaxAttributes>,
                         .flops = rules::flops_per_input<5>,
                         .halves = Halves::in_float32};

const Op ops::layer_norm = {
    .name = "LayerNorm",
    .summary = "Normalises over all axes from `axis` on. Scale and bias broadcast to x.",
    .inputs = "x, scale?, bias?",
    .default_attributes = defaults_of<NormAttributes>,
    .infer = infer_layer_norm,
    .kernel = run_on_floats<LayerNorm>,
    .in_place_inputs = input_bit(0),
    .axes = layer_norm_axes,
    .flops = rules::flops_per_input<7>,
    .halves = Halves::in_float32};

const Op ops::batch_norm = {.name = "BatchNorm",
                            .summary =
                                "(x - mean) / sqrt(variance + epsilon) * scale + bias. The four are vectors "
                                "along the axis, of any float type.",
                            .inputs = "x, scale, bias, mean, variance",
                            .default_attributes = defaults_of<NormAttributes>,
                            .infer = infer_batch_norm,
                            .kernel = run_on_floats<BatchNorm>,
                            .in_place_inputs = input_bit(0),
                            .axes = rules::same_axes,
                            .relayout = rules::relayout_axis<NormAttributes>,
                            .flops = rules::flops_per_input<2>,
                            .halves = Halves::in_float32,
                            .rounds_freely = true};

const Op ops::local_response_norm = {
    .name = "LocalResponseNorm",
    .summary = "x / (bias + alpha / size * the sum of squares over `size` neighbours on axis 1) ^ beta.",
    .default_attributes = defaults_of<LocalResponseNormAttributes>,
    .infer = infer_local_response_norm,
    .kernel = run_on_floats<LocalResponseNorm>,
    .axes = [](const InputAxis& from) { return rules::all_axes_but(from, 1, AxisLink::Kind::mixed); },
    .flops = rules::flops_per_input<5>,
    .halves = Halves::as_given};

void register_normalisation_ops(OpList& list) {
  list.insert(list.end(), {&ops::softmax, &ops::layer_norm, &ops::batch_norm, &ops::local_response_norm});
}

}  // namespace graphmill
