#include "ops/image/warping.h"

#include <algorithm>

#include "base/pacer.h"
#include "ir/op_rules.h"
#include "ops/common/size_rules.h"
#include "ops/nn/sliding.h"

namespace graphmill {
namespace {

// A point has up to 4 ^ axes terms.
constexpr int max_sampled_axes = 6;

double padded(const GridSampleAttributes& attributes, double position, int64_t size) {
  if (attributes.padding == GridPadding::zeros) return position;
  if (attributes.padding == GridPadding::reflection && size > 1) {
    const double edge = attributes.align_corners ? 0 : -0.5;
    const double span = size - 1 - (2 * edge);
    position = edge + span - std::abs(span - std::fmod(std::abs(position - edge), 2 * span));
  }
  return std::clamp<double>(position, 0, size - 1);
}

// The pixels of one channel that an interpolated point is a weighted sum of.
class Stencil {
 public:
  Stencil(const GridSampleAttributes& attributes, Shape sizes)
      : attributes_(attributes), sizes_(std::move(sizes)) {}

  // position(axis) counts in pixels.
  void move_to(absl::FunctionRef<double(int)> position) {
    terms_.assign(1, {0, 1});
    for (int axis = 0; axis < std::ssize(sizes_); ++axis) {
      combine_terms(terms_, grid_terms(attributes_, sizes_[axis], position(axis)), sizes_[axis], next_);
      terms_.swap(next_);
    }
  }

  template <typename T>
  double sample(const T* channel) const {
    double sum = 0;
    for (const ResizeTerm& term : terms_) sum += term.weight * channel[term.offset];
    return sum;
  }

 private:
  GridSampleAttributes attributes_;
  Shape sizes_;
  std::vector<ResizeTerm> terms_;
  std::vector<ResizeTerm> next_;
};

void require_sampled_axes(int axes) {
  if (axes < 1 || axes > max_sampled_axes)
    fail(ErrorKind::bad_model, "the input must have from 1 to {} spatial axes", max_sampled_axes);
}

void infer_grid_sample(TypeContext& context) {
  const TensorType& x = context.input(0);
  const TensorType& grid = context.input(1);
  require_float(grid, "the grid");
  if (!is_convertible(x.element)) fail(ErrorKind::unsupported, "{} cannot be sampled", name_of(x.element));
  if (!x.shape && !grid.shape) return context.add_output({x.element});
  const int axes = (x.shape ? x.rank() : grid.rank()) - 2;
  require_sampled_axes(axes);
  ImageDims image = ImageDims::of(x, axes, {});
  const ImageDims points = ImageDims::of(grid, axes, {.channels_last = true});
  require_equal(points.channels, axes, "the size of the grid's last axis");
  image.batch = require_equal(points.batch, image.batch, "the grid's batch");
  image.spatial = points.spatial;
  context.add_output({x.element, image.joined({})});
}

struct GridSample {
  template <typename T>
  static void run(KernelContext& context) {
    const auto& attributes = context.attributes<GridSampleAttributes>();
    const ImageLayout input(context.input(0).shape, {});
    const ImageLayout output(context.output().shape, {});
    const WideInput<T> x(context, 0);
    const WideInput<T> grid(context, 1);
    const WideOutput<T> y(context.output());
    Stencil stencil(attributes, input.spatial);
    Pacer pacer;
    for (int64_t point = 0; point < output.batch * output.pixels; ++point) {
      pacer.count(input.channels + 1);
      stencil.move_to([&](int axis) {
        return grid_position(grid[((point + 1) * std::ssize(input.spatial)) - 1 - axis], input.spatial[axis],
                             attributes.align_corners);
      });
      const int64_t image = point / output.pixels;
      for (int64_t channel = 0; channel < input.channels; ++channel)
        y.set(output.offset(image, channel, point % output.pixels),
              stencil.sample(x.data() + input.offset(image, channel, 0)));
    }
  }
};

void require_channels_first(const Window& window) {
  if (window.channels_last) fail(ErrorKind::unsupported, "the channels must come first");
}

void infer_deformed_patches(TypeContext& context) {
  const auto& attributes = context.attributes<PoolAttributes>();
  const TensorType& x = context.input(0);
  const int axes = static_cast<int>(attributes.taps.size());
  require_float(x, "the input");
  require_sampled_axes(axes);
  require_channels_first(attributes.window);
  ImageDims result =
      ImageDims::of(infer_types(ops::max_pool, context.fields, context.inputs.first(1)).front(), axes, {});
  const int64_t taps = element_count(attributes.taps);
  const Dim groups = floor_divide(ImageDims::of(context.input(1), axes, {}).channels, taps * axes);
  if (groups == 0) fail(ErrorKind::bad_model, "the offsets need a channel for each tap and axis");
  require_equal(floor_divide(result.channels, groups) * groups, result.channels,
                "the channels in whole groups");
  for (const int index : {1, 2}) {
    if (!context.has_input(index)) continue;
    const TensorType wanted{
        x.element,
        ImageDims{result.batch, groups * taps * (index == 1 ? axes : 1), result.spatial}.joined({})};
    if (contradict(context.input(index), wanted)) {
      fail(ErrorKind::bad_model, "the {} must be {}, not {}", index == 1 ? "offsets" : "mask",
           to_string(wanted), to_string(context.input(index)));
    }
  }
  result.channels = result.channels * taps;
  context.add_output(checked_type(x.element, result.joined({})));
}

struct DeformedPatches {
  template <typename T>
  static void run(KernelContext& context) {
    const auto& attributes = context.attributes<PoolAttributes>();
    const ImageLayout input(context.input(0).shape, {});
    const ImageLayout output(context.output().shape, {});
    const WindowAxes axes = resolve_windows(attributes.window, input.spatial, attributes.taps);
    const WideInput<T> x(context, 0);
    const WideInput<T> offsets(context, 1);
    const WideInput<T> mask(context, 2);
    const WideOutput<T> y(context.output());
    const int64_t taps = element_count(attributes.taps);
    const int64_t groups = context.input(1).shape[1] / (taps * std::ssize(axes));
    const int64_t group_size = input.channels / groups;
    Stencil stencil({}, input.spatial);
    Walk tap(attributes.taps);
    Walk window(output.spatial);
    Pacer pacer;
    for (int64_t plane = 0; plane < input.batch * groups * taps; ++plane, tap.next()) {
      const int64_t first_channel = plane / taps * group_size;
      for (int64_t pixel = 0; pixel < output.pixels; ++pixel, window.next()) {
        pacer.count(group_size);
        stencil.move_to([&](int axis) {
          const int64_t regular = (window.position()[axis] * axes[axis].stride) - axes[axis].pad_begin +
                                  (tap.position()[axis] * axes[axis].dilation);
          return static_cast<double>(regular) +
                 offsets[(((plane * std::ssize(axes)) + axis) * output.pixels) + pixel];
        });
        const double factor = mask.at_or((plane * output.pixels) + pixel, 1);
        for (int64_t channel = first_channel; channel < first_channel + group_size; ++channel)
          y.set((((channel * taps) + tap.offset()) * output.pixels) + pixel,
                factor * stencil.sample(x.data() + (channel * input.pixels)));
      }
    }
  }
};

void infer_sum_patches(TypeContext& context) {
  const auto& window = context.attributes<Window>();
  const TensorType& columns = context.input(0);
  require_number(columns, "the input");
  require_channels_first(window);
  ImageDims image = ImageDims::of(columns, 1, {});
  const std::optional<Dims> sizes = index_list(context, 1, "the image's sizes");
  const std::optional<Dims> taps = index_list(context, 2, "the window's sizes");
  if (!sizes || !taps) return context.add_output({columns.element});
  require_length(taps, sizes->size(), "the window's sizes");
  check_window(window, static_cast<int>(sizes->size()));
  Dims windows;
  for (int axis = 0; axis < std::ssize(*sizes); ++axis) {
    require_size((*sizes)[axis], "the image's size");
    windows.push_back(window_count(window, axis, (*sizes)[axis], (*taps)[axis], false));
  }
  require_equal(image.spatial[0], product(windows), "the number of windows");
  const Dim channels = floor_divide(image.channels, product(*taps));
  require_equal(image.channels, channels * product(*taps), "the number of rows");
  context.add_output(checked_type(columns.element, ImageDims{image.batch, channels, *sizes}.joined({})));
}

struct SumPatches {
  template <typename T>
  static void run(KernelContext& context) {
    const auto& window = context.attributes<Window>();
    const ImageLayout image(context.output().shape, {});
    Shape taps;
    Shape windows;
    for (int axis = 0; axis < std::ssize(image.spatial); ++axis) {
      taps.push_back(context.input(2).integer_at(axis));
      windows.push_back(window_count(window, axis, image.spatial[axis], taps[axis], false).value());
    }
    const WindowAxes axes = resolve_windows(window, image.spatial, taps);
    const int64_t tap_count = element_count(taps);
    const int64_t window_total = element_count(windows);
    const WideInput<T> columns(context, 0);
    const WideOutput<T> y(context.output());
    std::vector<Sum<T>> sums(y.size());
    TapRuns runs(taps.size());
    Walk walk(windows);
    Pacer pacer;
    for (int64_t place = 0; place < window_total; ++place, walk.next()) {
      pacer.count(image.batch * image.channels * element_count(taps));
      for (size_t axis = 0; axis < taps.size(); ++axis)
        runs[axis] = taps_inside(axes[axis], walk.position()[axis], image.spatial[axis], taps[axis]);
      for_each_tap(runs, image.spatial, taps, [&](int64_t pixel, int64_t tap) {
        for (int64_t plane = 0; plane < image.batch * image.channels; ++plane)
          sums[(plane * image.pixels) + pixel] +=
              columns[(((plane * tap_count) + tap) * window_total) + place];
      });
    }
    for (int64_t index = 0; index < y.size(); ++index) y.set(index, sums[index]);
  }
};

AxisLink grid_sample_axes(const InputAxis& from) {
  const AxisLink mixed = {.kind = AxisLink::Kind::mixed};
  if (from.input == 0) return from.axis < 2 ? AxisLink::kept(from.axis) : mixed;
  return from.is(-1) ? mixed : AxisLink::kept(from.axis == 0 ? 0 : from.axis + 1);
}

}  // namespace

ResizeTerms grid_terms(const GridSampleAttributes& attributes, int64_t size, double position) {
  if (size == 0) return {};
  if (std::isnan(position)) return {{0, position}};
  ResizeTerms terms;
  const auto add = [&](double index, double weight) {
    index = padded(attributes, index, size);
    if (index >= 0 && index < size) terms.push_back({static_cast<int64_t>(index), weight});
  };
  if (attributes.interpolation != Interpolation::cubic) position = padded(attributes, position, size);
  const double below = std::floor(position);
  if (attributes.interpolation == Interpolation::nearest) {
    add(std::nearbyint(position), 1);
  } else if (attributes.interpolation == Interpolation::linear) {
    add(below, 1 - (position - below));
    if (position > below) add(below + 1, position - below);
  } else if (std::isinf(position)) {
    add(position, 1);
  } else {
    for (int tap = -1; tap <= 2; ++tap)
      add(below + tap, cubic_weight(-0.75, std::abs(position - below - tap)));
  }
  return terms;
}

constinit const Op ops::grid_sample = {
    .name = "GridSample",
    .summary = "Samples x at the grid's points. A point lists its last axis first, from -1 to 1.",
    .inputs = "x, grid[batch, spatial..., axes]",
    .default_attributes = defaults_of<GridSampleAttributes>,
    .infer = infer_grid_sample,
    .kernel = run_on_floats<GridSample>,
    .axes = grid_sample_axes,
    .flops = [](const KernelContext& step) { return 8 * rules::elements(step.output()); },
    .halves = Halves::as_given};
constinit const Op ops::deformed_patches = {
    .name = "DeformedPatches",
    .summary =
        "[batch, channels * taps, windows...], with each tap moved by its offset and scaled by its mask.",
    .inputs = "x, offsets[batch, groups * taps * axes, windows...], mask[batch, groups * taps, windows...]?",
    .default_attributes = defaults_of<PoolAttributes>,
    .infer = infer_deformed_patches,
    .kernel = run_on_floats<DeformedPatches>,
    .axes = rules::batch_axis_of<all_inputs>,
    .flops = [](const KernelContext& step) { return 8 * rules::elements(step.output()); },
    .halves = Halves::as_given};
constinit const Op ops::sum_patches = {
    .name = "SumPatches",
    .summary = "Adds the windows up to images.",
    .inputs = "columns[batch, channels * taps, windows], image_sizes, window_sizes",
    .default_attributes = defaults_of<Window>,
    .infer = infer_sum_patches,
    .kernel = run_on_numbers<SumPatches>,
    .axes = rules::batch_axis,
    .flops = rules::flops_per_input<1>,
    .halves = Halves::as_given};

void register_warping_ops(OpList& list) {
  list.insert(list.end(), {&ops::grid_sample, &ops::deformed_patches, &ops::sum_patches});
}

}  // namespace graphmill
