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
  const auto& attributes = context.attributes<LayerNormAttributes>();
  infer_along(context, attributes.axis);
  const TensorType& x = context.input(0);
  if (x.shape) attributes.axes(x.rank());
  for (const int index : {1, 2}) {
    if (!context.has_input(index)) continue;
    const TensorType& operand = context.input(index);
    const std::string_view what = index == 1 ? "the scale" : "the bias";
    require_element(operand, x.element, what);
    if (x.shape && operand.shape) require_broadcasts_to(*operand.shape, *x.shape, what);
  }
}

// The offset of each element's scale or bias.
class ParameterOffsets {
 public:
  ParameterOffsets(const KernelContext& context, int index) : shape_(context.input(0).shape) {
    if (context.has_input(index)) sizes_ = context.input(index).shape;
  }

  int64_t of(int64_t element) const {
    int64_t offset = 0;
    int64_t stride = 1;
    for (size_t from_end = 1; from_end <= sizes_.size(); ++from_end) {
      const int64_t size = sizes_[sizes_.size() - from_end];
      if (size != 1) offset += element % size * stride;
      element /= shape_[shape_.size() - from_end];
      stride *= size;
    }
    return offset;
  }

 private:
  const Shape& shape_;
  Shape sizes_;
};

template <bool centres>
struct LayerNorm {
  template <typename T>
  static void run(KernelContext& context) {
    const auto& attributes = context.attributes<LayerNormAttributes>();
    const std::span<const int64_t> shape = context.input(0).shape;
    const auto [first_axis, end_axis] = attributes.axes(context.input(0).rank());
    const Lines lines(std::array{element_count(shape.first(first_axis)),
                                 element_count(shape.subspan(first_axis, end_axis - first_axis)),
                                 element_count(shape.subspan(end_axis))},
                      1);
    const WideInput<T> x(context, 0);
    const WideInput<T> scale(context, 1);
    const WideInput<T> bias(context, 2);
    const WideOutput<T> y(context.output());
    const ParameterOffsets scales(context, 1);
    const ParameterOffsets biases(context, 2);
    Pacer pacer;
    for (int64_t line = 0; line < lines.count; ++line) {
      pacer.count(lines.length);
      const int64_t begin = lines.offset(line, 0);
      const int64_t end = lines.offset(line, lines.length);
      double sum = 0;
      for (int64_t at = begin; at < end; at += lines.stride) sum += x[at];
      const double mean = centres ? sum / lines.length : 0;
      double squares = 0;
      for (int64_t at = begin; at < end; at += lines.stride) squares += (x[at] - mean) * (x[at] - mean);
      const double factor = 1 / std::sqrt((squares / lines.length) + attributes.epsilon);
      for (int64_t at = begin; at < end; at += lines.stride)
        y.set(at,
              ((x[at] - mean) * factor * scale.at_or(scales.of(at), 1)) + bias.at_or(biases.of(at), -0.0));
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
  const AxisRange axes = from.node.attributes<LayerNormAttributes>().axes(from.rank());
  const bool is_mixed = from.axis >= axes.begin && from.axis < axes.end;
  return {.kind = is_mixed ? AxisLink::Kind::mixed : AxisLink::Kind::kept, .to = from.axis};
}

// Where the normalised axes stay neighbours.
bool relayout_layer_norm(const Node& node, Relayout& layout) {
  LayerNormAttributes attributes = node.attributes<LayerNormAttributes>();
  const auto [begin, end] = attributes.axes(layout.rank());
  const auto [first, last] = std::ranges::minmax(std::span(layout.places).subspan(begin, end - begin));
  if (last - first != end - 1 - begin) return false;
  attributes.axis = first;
  attributes.kept_axes = layout.rank() - 1 - last;
  layout.attributes = attributes;
  layout.tensors = node.input_count();
  return std::ranges::all_of(node.inputs(),
                             [](const Value* input) { return input == nullptr || input->type().shape; });
}

}  // namespace

AxisRange LayerNormAttributes::axes(int rank) const {
  const int begin = normalise_axis(axis, rank);
  if (kept_axes < 0 || kept_axes >= rank - begin)
    fail(ErrorKind::bad_model, "kept_axes must be from 0 to {}, but is {}", rank - begin - 1, kept_axes);
  return {.begin = begin, .end = rank - static_cast<int>(kept_axes)};
}

Extent extent_of(const TensorType& parameter, const TensorType& x, AxisRange axes) {
  bool is_one_element = true;
  bool is_whole = true;
  for (int axis = axes.begin - x.rank(); axis < axes.end - x.rank(); ++axis) {
    const Dim size = -axis <= parameter.rank() ? parameter.dim(axis) : Dim(1);
    is_one_element = is_one_element && size == 1;
    is_whole = is_whole && size == x.dim(axis);
  }
  if (is_one_element) return Extent::one_element;
  return is_whole ? Extent::whole : Extent::other;
}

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

const Op ops::layer_norm = {.name = "LayerNorm",
                            .summary =
                                "Normalises over the axes from `axis` on, but for the last `kept_axes`. "
                                "Scale and bias broadcast to x.",
                            .inputs = "x, scale?, bias?",
                            .default_attributes = defaults_of<LayerNormAttributes>,
                            .infer = infer_layer_norm,
                            .kernel = run_on_floats<LayerNorm<true>>,
                            .in_place_inputs = input_bit(0),
                            .axes = layer_norm_axes,
                            .relayout = relayout_layer_norm,
                            .flops = rules::flops_per_input<7>,
                            .halves = Halves::in_float32};

const Op ops::rms_norm = {
    .name = "RmsNorm",
    .summary = "As LayerNorm, but divides x by its root mean square, and takes no mean away.",
    .inputs = "x, scale?, bias?",
    .default_attributes = defaults_of<LayerNormAttributes>,
    .infer = infer_layer_norm,
    .kernel = run_on_floats<LayerNorm<false>>,
    .in_place_inputs = input_bit(0),
    .axes = layer_norm_axes,
    .relayout = relayout_layer_norm,
    .flops = rules::flops_per_input<4>,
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
  list.insert(list.end(),
              {&ops::softmax, &ops::layer_norm, &ops::rms_norm, &ops::batch_norm, &ops::local_response_norm});
}

}  // namespace graphmill
