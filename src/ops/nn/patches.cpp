#include "ops/nn/patches.h"

#include <cstring>

#include "base/pacer.h"
#include "ir/op_rules.h"
#include "ops/common/size_rules.h"
#include "ops/nn/sliding.h"

namespace graphmill {
namespace {

// The shape that pooling gives input 0.
ImageDims pooled_dims(const TypeContext& context) {
  const auto& attributes = context.attributes<PoolAttributes>();
  const TensorType floats{ElementType::float32, context.input(0).shape};
  const TypeContext::Input input{&floats};
  const TensorType pooled = infer_types(ops::max_pool, context.fields, {&input, 1}).front();
  return ImageDims::of(pooled, static_cast<int>(attributes.taps.size()), attributes.window);
}

// The windows over input 0, whose positions are the pixels of `pooled`.
struct Windows {
  Windows(const KernelContext& context, const Shape& pooled_shape)
      : attributes(context.attributes<PoolAttributes>()),
        image(context.input(0).shape, attributes.window),
        pooled(pooled_shape, attributes.window) {}

  // Calls body(image, window, runs) for each window of each image.
  void for_each(absl::FunctionRef<void(int64_t, int64_t, const TapRuns&)> body) const {
    const WindowAxes axes = resolve_windows(attributes.window, image.spatial, attributes.taps);
    TapRuns runs(axes.size());
    Walk walk(pooled.spatial);
    Pacer pacer;
    for (int64_t place = 0; place < pooled.batch * pooled.pixels; ++place, walk.next()) {
      pacer.count(pooled.channels);
      for (size_t axis = 0; axis < axes.size(); ++axis)
        runs[axis] =
            taps_inside(axes[axis], walk.position()[axis], image.spatial[axis], attributes.taps[axis]);
      body(place / pooled.pixels, walk.offset(), runs);
    }
  }

  const PoolAttributes& attributes;
  ImageLayout image;
  ImageLayout pooled;
};

void infer_patches(TypeContext& context) {
  const auto& attributes = context.attributes<PoolAttributes>();
  ImageDims dims = pooled_dims(context);
  if (dims.channels.is_constant())
    element_count(Shape{dims.channels.value(), element_count(attributes.taps)});
  dims.channels = dims.channels * element_count(attributes.taps);
  context.add_output(checked_type(context.input(0).element, dims.joined(attributes.window)));
}

void run_patches(KernelContext& context) {
  const TensorView& x = context.input(0);
  const TensorView& y = context.output();
  const Windows windows(context, y.shape);
  const ImageLayout& input = windows.image;
  const size_t bytes = size_of(x.type);
  const int64_t run = windows.attributes.window.channels_last ? input.channels : 1;
  std::memset(y.data, 0, y.bytes());
  windows.for_each([&](int64_t image, int64_t window, const TapRuns& runs) {
    for_each_tap(runs, input.spatial, windows.attributes.taps, [&](int64_t pixel, int64_t tap) {
      for (int64_t channel = 0; channel < input.channels; channel += run) {
        const int64_t target = windows.pooled.offset(image, (tap * input.channels) + channel, window);
        std::memcpy(y.as<std::byte>() + (target * bytes),
                    x.as<std::byte>() + (input.offset(image, channel, pixel) * bytes), run * bytes);
      }
    });
  });
}

void infer_max_pool_indices(TypeContext& context) {
  require_number(context.input(0), "the input");
  context.add_output(
      {ElementType::int64, pooled_dims(context).joined(context.attributes<PoolAttributes>().window)});
}

void run_max_pool_indices(KernelContext& context) {
  const Windows windows(context, context.output().shape);
  const WideInput<double> x(context, 0);
  windows.for_each([&](int64_t image, int64_t window, const TapRuns& runs) {
    for (int64_t channel = 0; channel < windows.image.channels; ++channel) {
      int64_t best = -1;
      for_each_tap(runs, windows.image.spatial, windows.attributes.taps, [&](int64_t pixel, int64_t /*tap*/) {
        const int64_t at = windows.image.offset(image, channel, pixel);
        if (best < 0 || beats(x[at], x[best], true)) best = at;
      });
      context.output().as<int64_t>()[windows.pooled.offset(image, channel, window)] = best;
    }
  });
}

void infer_pool_gradient(TypeContext& context) {
  const auto& attributes = context.attributes<PoolAttributes>();
  const TensorType& x = context.input(0);
  const TensorType& gradient = context.input(1);
  require_float(x, "the input");
  if (attributes.count_padding) fail(ErrorKind::unsupported, "the gradient cannot count the padding");
  const TensorType wanted{x.element, pooled_dims(context).joined(attributes.window)};
  if (contradict(gradient, wanted))
    fail(ErrorKind::bad_model, "the gradient must be {}, but is {}", to_string(wanted), to_string(gradient));
  context.add_output({x.element, x.shape});
}

template <bool is_average>
void run_pool_gradient(KernelContext& context) {
  const Windows windows(context, context.input(1).shape);
  const ImageLayout& input = windows.image;
  const WideInput<double> x(context, 0);
  const WideInput<double> gradient(context, 1);
  std::vector<double> sums(context.output().size());
  std::vector<int64_t> pixels;
  windows.for_each([&](int64_t image, int64_t window, const TapRuns& runs) {
    pixels.clear();
    for_each_tap(runs, input.spatial, windows.attributes.taps,
                 [&](int64_t pixel, int64_t /*tap*/) { pixels.push_back(pixel); });
    for (int64_t channel = 0; channel < input.channels && !pixels.empty(); ++channel) {
      const double share = gradient[windows.pooled.offset(image, channel, window)];
      int64_t best = input.offset(image, channel, pixels.front());
      double largest = least_maximum(windows.attributes, context.input(0).type);
      for (const int64_t pixel : pixels) {
        const int64_t at = input.offset(image, channel, pixel);
        if (is_average) sums[at] += share / pixels.size();
        if (!raises_maximum(windows.attributes, x[at], largest)) continue;
        best = at;
        largest = x[at];
      }
      if (!is_average) sums[best] += share;
    }
  });
  convert_elements(ElementType::float64, sums.data(), context.output().type, context.output().data,
                   std::ssize(sums));
}

}  // namespace

const Op ops::patches = {.name = "Patches",
                         .summary = "Each window's elements as channels, tap by tap. Padding gives zeros.",
                         .default_attributes = defaults_of<PoolAttributes>,
                         .infer = infer_patches,
                         .kernel = run_patches,
                         .axes = rules::batch_axis,
                         .flops = rules::no_flops,
                         .halves = Halves::as_given};

const Op ops::max_pool_indices = {
    .name = "MaxPoolIndices",
    .summary = "The int64 row-major position in x of each window's first maximum, or -1 if it has none.",
    .default_attributes = defaults_of<PoolAttributes>,
    .infer = infer_max_pool_indices,
    .kernel = run_max_pool_indices,
    .axes = rules::batch_axis,
    .flops = rules::flops_per_input<1>,
    .halves = Halves::as_given};

const Op ops::max_pool_gradient = {
    .name = "MaxPoolGradient",
    .summary = "The gradient of MaxPool's x. A window's first maximum gets it all.",
    .inputs = "x, gradient",
    .default_attributes = defaults_of<PoolAttributes>,
    .infer = infer_pool_gradient,
    .kernel = run_pool_gradient<false>,
    .axes = rules::batch_axis_of < input_bit(0) | input_bit(1) >
    , .relayout = relayout_pool, .flops = rules::flops_per_input<1>, .halves = Halves::as_given};

const Op ops::average_pool_gradient = {
    .name = "AveragePoolGradient",
    .summary = "The gradient of AveragePool's x, of which it needs only the shape. Padding never counts.",
    .inputs = "x, gradient",
    .default_attributes = defaults_of<PoolAttributes>,
    .infer = infer_pool_gradient,
    .kernel = run_pool_gradient<true>,
    .axes = rules::batch_axis_of < input_bit(0) | input_bit(1) >
    , .relayout = relayout_pool, .flops = rules::flops_per_input<1>, .halves = Halves::as_given};

void register_patch_ops(OpList& list) {
  list.insert(list.end(),
              {&ops::patches, &ops::max_pool_indices, &ops::max_pool_gradient, &ops::average_pool_gradient});
}

}  // namespace graphmill
