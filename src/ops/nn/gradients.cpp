#include "ops/nn/gradients.h"

#include <algorithm>

#include "base/pacer.h"
#include "ir/op_rules.h"
#include "ops/common/size_rules.h"
#include "ops/elementwise/elementwise_rules.h"
#include "ops/nn/sliding.h"

namespace graphmill {
namespace {

void store_sums(const std::vector<double>& sums, const TensorView& output) {
  convert_elements(ElementType::float64, sums.data(), output.type, output.data, std::ssize(sums));
}

void infer_relu_gradient(TypeContext& context) {
  require_float(context.input(0), "the gradient");
  require_element(context.input(1), context.input(0).element, "the input");
  context.add_output(broadcast_type(context, context.input(0).element));
}

void run_relu_gradient(KernelContext& context) {
  const double leak = context.attributes<ReluGradientAttributes>().leak;
  map_elements<double, double>(
      context, [leak](double gradient, double x) { return x > 0 ? gradient : gradient * leak; });
}

void check_groups(const Dim& channels, const Dim& group_channels, const Dim& filters) {
  if (!channels.is_constant() || !group_channels.is_constant() || !filters.is_constant()) return;
  if (channels == 0 && group_channels == 0) return;
  if (channels == 0 || group_channels == 0 || channels.value() % group_channels.value() != 0 ||
      filters.value() % (channels.value() / group_channels.value()) != 0) {
    fail(ErrorKind::bad_model, "{} channels do not divide among {} filters of {} channels each",
         channels.value(), filters.value(), group_channels.value());
  }
}

void infer_filter_gradient(TypeContext& context) {
  const auto& window = context.attributes<Window>();
  const TensorType& x = context.input(0);
  require_float(x, "the input");
  require_element(context.input(1), x.element, "the gradient");
  const std::optional<Dims> sizes = index_list(context, 2, "the sizes of the filters");
  context.add_output(checked_type(x.element, sizes));
  if (!sizes) return;
  const int rank = static_cast<int>(sizes->size()) - 2;
  if (rank < 1) fail(ErrorKind::bad_model, "the filters need rank 3 or more, but are {}", to_string(*sizes));
  check_window(window, rank);
  const ImageDims input = ImageDims::of(x, rank, window);
  const ImageDims gradient = ImageDims::of(context.input(1), rank, window);
  require_equal(gradient.batch, input.batch, "the gradient's batch");
  require_equal(gradient.channels, sizes->back(), "the gradient's channels");
  check_groups(input.channels, (*sizes)[rank], sizes->back());
  for (int axis = 0; axis < rank; ++axis) {
    require_equal(gradient.spatial[axis],
                  window_count(window, axis, input.spatial[axis], (*sizes)[axis], false),
                  "a spatial size of the gradient");
  }
}

void run_filter_gradient(KernelContext& context) {
  const auto& window = context.attributes<Window>();
  const Shape& shape = context.output().shape;
  const Shape taps(shape.begin(), shape.end() - 2);
  const ImageLayout input(context.input(0).shape, window);
  const ImageLayout output(context.input(1).shape, window);
  const WindowAxes axes = resolve_windows(window, input.spatial, taps);
  const int64_t group_inputs = shape[taps.size()];
  const int64_t group_outputs = output.channels / (input.channels / group_inputs);
  const WideInput<double> x(context, 0);
  const WideInput<double> gradient(context, 1);
  std::vector<double> sums(context.output().size());
  std::vector<double> shares(output.channels);
  TapRuns runs(taps.size());
  Walk walk(output.spatial);
  Pacer pacer;
  for (int64_t place = 0; place < output.batch * output.pixels; ++place, walk.next()) {
    pacer.count(context.output().size());
    const int64_t image = place / output.pixels;
    for (size_t axis = 0; axis < taps.size(); ++axis)
      runs[axis] = taps_inside(axes[axis], walk.position()[axis], input.spatial[axis], taps[axis]);
    for (int64_t filter = 0; filter < output.channels; ++filter)
      shares[filter] = gradient[output.offset(image, filter, walk.offset())];
    for_each_tap(runs, input.spatial, taps, [&](int64_t pixel, int64_t tap) {
      for (int64_t channel = 0; channel < input.channels; ++channel) {
        const int64_t first = channel / group_inputs * group_outputs;
        const int64_t row = (tap * group_inputs) + (channel % group_inputs);
        add_scaled<double>(&sums[(row * output.channels) + first], x[input.offset(image, channel, pixel)],
                           &shares[first], group_outputs);
      }
    });
  }
  store_sums(sums, context.output());
}

void infer_sum_to_shape(TypeContext& context) {
  const TensorType& x = context.input(0);
  require_float(x, "the input");
  const std::optional<Dims> shape = index_list(context, 1, "the shape");
  if (shape && x.shape) require_broadcasts_to(*shape, *x.shape, "the shape");
  context.add_output(checked_type(x.element, shape));
}

void run_sum_to_shape(KernelContext& context) {
  const TensorView& input = context.input(0);
  const TensorView& output = context.output();
  if (input.size() == output.size()) {
    if (input.data != output.data) std::copy_n(input.as<std::byte>(), input.bytes(), output.as<std::byte>());
    return;
  }
  const WideInput<double> x(context, 0);
  std::vector<double> sums(output.size());
  Walk walk = Walk::broadcasting(output.shape, input.shape);
  for (int64_t index = 0, count = input.size(); index < count; ++index, walk.next())
    sums[walk.offset()] += x[index];
  store_sums(sums, output);
}

AxisLink filter_gradient_axes(const InputAxis& from) {
  return from.input < 2 && from.axis == 0 ? AxisLink{.kind = AxisLink::Kind::summed} : AxisLink();
}

double filter_gradient_flops(const KernelContext& step) {
  const auto channels = static_cast<double>(step.output().shape.back());
  return 2 * rules::elements(step.input(1)) * rules::elements(step.output()) / std::max(channels, 1.0);
}

AxisLink sum_to_shape_axes(const InputAxis& from) {
  const TensorType& result = from.output_type();
  if (from.input != 0 || !result.shape) return {};
  const int to = from.axis + result.rank() - from.rank();
  if (to < 0) return {.kind = AxisLink::Kind::summed};
  if (result.dim(to) == from.type().dim(from.axis)) return AxisLink::kept(to);
  return result.dim(to) == 1 ? AxisLink{.kind = AxisLink::Kind::summed, .to = to} : AxisLink();
}

}  // namespace

const Op ops::relu_gradient = {.name = "ReluGradient",
                               .summary = "gradient * (x > 0 ? 1 : leak).",
                               .inputs = "gradient, x",
                               .default_attributes = defaults_of<ReluGradientAttributes>,
                               .infer = infer_relu_gradient,
                               .kernel = run_relu_gradient,
                               .in_place_inputs = input_bit(0) | input_bit(1),
                               .is_elementwise = true,
                               .factor_inputs = input_bit(0)};

const Op ops::conv_filter_gradient = {
    .name = "ConvFilterGradient",
    .summary =
        "The gradient of a convolution's filters. The sizes are its shape, [taps..., in / groups, out].",
    .inputs = "x, gradient, sizes",
    .default_attributes = defaults_of<Window>,
    .infer = infer_filter_gradient,
    .kernel = run_filter_gradient,
    .axes = filter_gradient_axes,
    .flops = filter_gradient_flops,
    .halves = Halves::as_given,
    .factor_inputs = input_bit(0) | input_bit(1)};

const Op ops::sum_to_shape = {
    .name = "SumToShape",
    .summary = "Sums over the axes along which that shape would be broadcast to the shape of x.",
    .inputs = "x, shape",
    .infer = infer_sum_to_shape,
    .kernel = run_sum_to_shape,
    .in_place_inputs = input_bit(0),
    .is_internal = true,
    .axes = sum_to_shape_axes,
    .flops = rules::flops_per_input<1>,
    .halves = Halves::as_given,
    .size_inputs = input_bit(1)};

void register_gradient_ops(OpList& list) {
  list.insert(list.end(), {&ops::relu_gradient, &ops::conv_filter_gradient, &ops::sum_to_shape});
}

}  // namespace graphmill
