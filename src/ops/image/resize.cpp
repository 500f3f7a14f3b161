#include "ops/image/resize.h"

#include <algorithm>
#include <cstring>

#include "base/pacer.h"
#include "ir/op_rules.h"
#include "ops/common/loops.h"
#include "ops/common/size_rules.h"
#include "ops/common/strided_walk.h"

namespace graphmill {
namespace {

constexpr int scales_input = 1;
constexpr int sizes_input = 2;
constexpr int crop_input = 3;

Shape resized_axes(const ResizeAttributes& attributes, int rank) {
  return *distinct_axes(attributes.axes.empty() ? first_axes(rank) : dims_of(attributes.axes), rank);
}

Dim scaled_size(const Dim& size, double scale) {
  if (!(scale > 0 && scale <= largest_symbol_value))
    fail(ErrorKind::bad_model, "{} is not a valid scale", scale);
  if (size.is_constant() && scale * size.value() > longest_axis)
    fail(ErrorKind::limit, "a size of {} is too large to scale by {}", size.value(), scale);
  // Scales such as 2, 0.5 and 1.5 are exact fractions, so sizes can stay symbolic.
  for (int64_t divisor = 1; divisor <= 256; divisor *= 2) {
    if (scale * divisor == std::floor(scale * divisor))
      return floor_divide(size * static_cast<int64_t>(scale * divisor), divisor);
  }
  // The product is rounded to float32, as in ONNX's shape inference, so that 10 * 0.7 is 7.
  return size.is_constant() ? Dim(static_cast<int64_t>(static_cast<float>(scale * size.value())))
                            : Dim::unknown();
}

// How many entries the scales or the sizes have.
Dim list_length(const TypeContext& context, int index) {
  if (!context.has_input(index)) return 0;
  const TensorType& list = context.input(index);
  require_rank(list, 1, index == scales_input ? "the scales" : "the sizes");
  return list.shape ? list.dim(0) : Dim::unknown();
}

void apply_scales(const TypeContext& context, const Shape& axes, Dims& shape) {
  require_float(context.input(scales_input), "the scales");
  const TensorView* scales = context.constant(scales_input);
  for (size_t index = 0; index < axes.size(); ++index) {
    Dim& size = shape[axes[index]];
    size = scales != nullptr ? scaled_size(size, scales->double_at(index)) : Dim::unknown();
  }
}

// The one scale of a resize that keeps the aspect ratio.
double common_scale(AspectRatio policy, const Shape& axes, const Shape& shape, const Shape& sizes) {
  double common = 0;
  for (size_t index = 0; index < axes.size(); ++index) {
    if (shape[axes[index]] == 0) fail(ErrorKind::bad_model, "an empty input has no aspect ratio");
    const double scale = static_cast<double>(sizes[index]) / shape[axes[index]];
    if (index == 0 || beats(scale, common, policy == AspectRatio::not_smaller)) common = scale;
  }
  return common;
}

Dims proportional_sizes(AspectRatio policy, const Shape& axes, const Dims& shape, const Dims& sizes) {
  Dims listed;
  for (const int64_t axis : axes) listed.push_back(shape[axis]);
  const std::optional<Shape> from = constants_of(listed);
  const std::optional<Shape> to = constants_of(sizes);
  Dims result(axes.size(), Dim::unknown());
  if (!from || !to) return result;
  const double scale = common_scale(policy, *constants_of(first_axes(std::ssize(axes))), *from, *to);
  for (size_t index = 0; index < axes.size(); ++index)
    result[index] = static_cast<int64_t>(
        std::clamp<double>(std::floor((scale * (*from)[index]) + 0.5), -1, longest_axis));
  return result;
}

// float32 taps divide by both sizes, and cannot tell the positions of a huge axis apart.
bool suits_float32_taps(const Dim& size) {
  return !size.is_constant() || (size.value() >= 1 && size.value() <= largest_symbol_value);
}

void apply_sizes(const TypeContext& context, int input, const Shape& axes, Dims& shape) {
  const auto& attributes = context.attributes<ResizeAttributes>();
  require_integer(context.input(input), "the sizes");
  Dims sizes = integer_list(context, input).value_or(Dims(axes.size(), Dim::unknown()));
  const AspectRatio policy = attributes.aspect_ratio;
  if (policy != AspectRatio::stretch) sizes = proportional_sizes(policy, axes, shape, sizes);
  for (size_t index = 0; index < axes.size(); ++index) {
    Dim& size = shape[axes[index]];
    const Dim& wanted = sizes[index];
    if ((wanted.is_constant() && (wanted.value() < 0 || (wanted.value() > 0 && size == 0))) ||
        (attributes.float32_taps && !(suits_float32_taps(size) && suits_float32_taps(wanted))))
      fail(ErrorKind::bad_model, "cannot resize an axis from {} to {}", to_string(size), to_string(wanted));
    size = wanted;
  }
}

bool only_stretches(const ResizeAttributes& attributes) {
  return attributes.aspect_ratio == AspectRatio::stretch && !attributes.antialias &&
         attributes.coordinates != Coordinates::tf_crop_and_resize;
}

void infer_resize(TypeContext& context) {
  const auto& attributes = context.attributes<ResizeAttributes>();
  const TensorType& x = context.input(0);
  const bool crops = attributes.coordinates == Coordinates::tf_crop_and_resize;
  if (attributes.interpolation != Interpolation::nearest) require_number(x, "what is interpolated");
  if (crops != context.has_input(crop_input))
    fail(ErrorKind::bad_model, "tf_crop_and_resize, and only it, needs a crop");
  const Dim scales = list_length(context, scales_input);
  const Dim sizes = list_length(context, sizes_input);
  if ((scales == 0 && sizes == 0) || (differ(scales, 0) && differ(sizes, 0)))
    fail(ErrorKind::bad_model, "exactly one of the scales and the sizes must be given");
  if (attributes.float32_taps && (differ(scales, 0) || !only_stretches(attributes)))
    fail(ErrorKind::bad_model, "float32 taps go with no scales, crop, aspect ratio or antialiasing");
  if (!x.shape) return context.add_output({x.element});
  const Shape axes = resized_axes(attributes, x.rank());
  require_equal(scales + sizes, std::ssize(axes), "the number of scales or sizes");
  if (crops) {
    require_float(context.input(crop_input), "the crop");
    require_element_count(context.input(crop_input), 2 * std::ssize(axes), "the crop");
  }
  Dims shape = *x.shape;
  if (sizes == 0) {
    apply_scales(context, axes, shape);
  } else if (scales == 0) {
    apply_sizes(context, sizes_input, axes, shape);
  } else {
    for (const int64_t axis : axes) shape[axis] = Dim::unknown();
  }
  context.add_output({x.element, std::move(shape)});
}

void infer_resize_gradient(TypeContext& context) {
  const auto& attributes = context.attributes<ResizeAttributes>();
  const TensorType& gradient = context.input(0);
  require_float(gradient, "the gradient");
  require_rank(context.input(1), 1, "the sizes");
  if (!only_stretches(attributes))
    fail(ErrorKind::unsupported, "there is no gradient for a crop, an aspect ratio or antialiasing");
  if (!gradient.shape) return context.add_output({gradient.element});
  const Shape axes = resized_axes(attributes, gradient.rank());
  require_element_count(context.input(1), std::ssize(axes), "the sizes");
  Dims shape = *gradient.shape;
  apply_sizes(context, 1, axes, shape);
  context.add_output(checked_type(gradient.element, std::move(shape)));
}

double float32_scaled(double position, int64_t numerator, int64_t denominator) {
  return static_cast<float>(position) * (static_cast<float>(numerator) / static_cast<float>(denominator));
}

// Positions that tie in exact arithmetic must tie here, because nearest resizing rounds them. So the ratio of
// the sizes is never formed, and the error of a float32 scale such as 0.6 is rounded away.
double unscale(const ResizeAxis& axis, double position) {
  if (axis.has_float32_taps) return float32_scaled(position, axis.input_size, axis.output_size);
  if (!axis.scale) return position * axis.input_size / axis.output_size;
  const double scale = *axis.scale;
  return scale == std::floor(scale) ? position / scale : static_cast<float>(position / scale);
}

// Spreads the output over the input, with the first and the last positions on each other.
double spread(const ResizeAxis& axis, double position) {
  if (axis.output_size <= 1) return 0;
  if (axis.has_float32_taps) return float32_scaled(position, axis.input_size - 1, axis.output_size - 1);
  return position * (axis.input_size - 1) / (axis.output_size - 1);
}

double source_position(Coordinates coordinates, const ResizeAxis& axis, double position) {
  const double half_pixel = unscale(axis, position + 0.5) - 0.5;
  switch (coordinates) {
    case Coordinates::half_pixel:
      break;
    case Coordinates::half_pixel_symmetric:
      return half_pixel + ((axis.input_size - unscale(axis, axis.output_size)) / 2);
    case Coordinates::pytorch_half_pixel:
      return axis.output_size > 1 ? half_pixel : 0;
    case Coordinates::align_corners:
      return spread(axis, position);
    case Coordinates::tf_crop_and_resize:
      if (axis.output_size == 1) return (axis.start + axis.end) * (axis.input_size - 1) / 2;
      return (axis.start * (axis.input_size - 1)) + ((axis.end - axis.start) * spread(axis, position));
    case Coordinates::asymmetric:
      return unscale(axis, position);
    case Coordinates::tf_half_pixel_for_nn:
      return half_pixel + 0.5;
  }
  return half_pixel;
}

double nearest_position(NearestRounding rounding, double position) {
  if (rounding == NearestRounding::round_prefer_floor) return std::ceil(position - 0.5);
  if (rounding == NearestRounding::round_prefer_ceil) return std::floor(position + 0.5);
  return rounding == NearestRounding::floor ? std::floor(position) : std::ceil(position);
}

double weight_at(const ResizeAttributes& attributes, double distance) {
  if (attributes.interpolation != Interpolation::cubic) return std::max(1 - distance, 0.0);
  return distance < 2 ? cubic_weight(attributes.cubic_coefficient, distance) : 0;
}

// Positions outside repeat the edge.
int64_t inside(const ResizeAxis& axis, int64_t index) {
  return std::clamp<int64_t>(index, 0, axis.input_size - 1);
}

ResizeTerms float32_terms(const ResizeAttributes& attributes, const ResizeAxis& axis, float source) {
  const auto below = static_cast<int64_t>(std::floor(source));
  const float fraction = source - std::floor(source);
  if (attributes.interpolation == Interpolation::linear)
    return {{inside(axis, below), 1 - fraction}, {inside(axis, std::ceil(source)), fraction}};
  constexpr float table_steps = 1024;
  const float rounded = std::nearbyint(fraction * table_steps) / table_steps;
  ResizeTerms terms;
  float total = 0;
  for (int step = -1; step <= 2; ++step) {
    if (attributes.exclude_outside && inside(axis, below + step) != below + step) continue;
    const auto weight =
        static_cast<float>(cubic_weight(attributes.cubic_coefficient, std::abs(step - rounded)));
    terms.push_back({inside(axis, below + step), weight});
    total += weight;
  }
  for (ResizeTerm& term : terms) term.weight = static_cast<float>(term.weight) / total;
  return terms;
}

Shape listed_axes(const ResizeAttributes& attributes, int rank) {
  Shape listed = attributes.axes;
  for (int64_t& axis : listed) axis = normalise_axis(axis, rank);
  for (int axis = 0; attributes.axes.empty() && axis < rank; ++axis) listed.push_back(axis);
  return listed;
}

bool is_copy(const ResizeAttributes& attributes, const Shape& from, const Shape& to) {
  return attributes.copies_same_shape && from == to;
}

ResizeAxes stretched_axes(const ResizeAttributes& attributes, const Shape& from, const Shape& to) {
  ResizeAxes axes;
  for (size_t axis = 0; axis < from.size(); ++axis)
    axes.push_back({.input_size = from[axis], .output_size = to[axis]});
  if (!attributes.float32_taps || is_copy(attributes, from, to)) return axes;
  for (const int64_t axis : listed_axes(attributes, std::ssize(from))) axes[axis].has_float32_taps = true;
  return axes;
}

std::vector<ResizeTerms> terms_by_position(const ResizeAttributes& attributes, const ResizeAxis& axis) {
  std::vector<ResizeTerms> table(axis.output_size);
  for (size_t position = 0; position < table.size(); ++position)
    table[position] = resize_terms(attributes, axis, position);
  return table;
}

// Output elements along the trailing axes that do not change. Each pair of a row and a column is a term,
// whose offsets add up to where its run starts in the input.
struct ResizeRun {
  int64_t offset = 0;
  int64_t length = 1;
  std::span<const ResizeTerm> rows;
  std::span<const ResizeTerm> columns;

  bool is_outside() const { return rows.empty() || columns.empty(); }
};

// Calls body(run) for each run of the output, in order.
template <typename Body>
void for_each_run(const ResizeAttributes& attributes, ResizeAxes axes, const Body& body) {
  ResizeRun run;
  for (; axes.size() > 1 && !axes.back().changes(); axes.pop_back()) run.length *= axes.back().input_size;
  if (axes.empty()) axes.push_back({.input_size = 1, .output_size = 1});
  std::vector<ResizeTerms> columns = terms_by_position(attributes, axes.back());
  for (ResizeTerms& column : columns) {
    for (ResizeTerm& term : column) term.offset *= run.length;
  }
  Shape outer;
  std::vector<std::vector<ResizeTerms>> tables;
  for (const ResizeAxis& axis : std::span(axes).first(axes.size() - 1)) {
    outer.push_back(axis.output_size);
    tables.push_back(axis.changes() ? terms_by_position(attributes, axis) : std::vector<ResizeTerms>());
  }

  std::vector<ResizeTerm> rows;
  std::vector<ResizeTerm> combined;
  Walk walk(outer);
  Pacer pacer;
  for (int64_t left = element_count(outer); left > 0; --left, walk.next()) {
    rows = {{0, 1}};
    for (size_t axis = 0; axis < outer.size(); ++axis) {
      const int64_t position = walk.position()[axis];
      const ResizeTerms same = {{position, 1}};
      combine_terms(rows, tables[axis].empty() ? same : tables[axis][position], axes[axis].input_size,
                    combined);
      rows.swap(combined);
    }
    for (ResizeTerm& row : rows) row.offset *= axes.back().input_size * run.length;
    run.rows = rows;
    for (const ResizeTerms& column : columns) {
      run.columns = column;
      body(run);
      pacer.count(std::ssize(rows) * std::ssize(column) * run.length);
      run.offset += run.length;
    }
  }
}

// Conversion itself saturates the widest types.
std::pair<double, double> integer_range(ElementType type) {
  const double count = std::ldexp(1, static_cast<int>(8 * size_of(type)));
  const double lowest = is_signed_integer(type) ? -count / 2 : 0;
  return {lowest, lowest + count - 1};
}

struct Interpolate {
  template <typename T>
  static void run(KernelContext& context) {
    const auto& attributes = context.attributes<ResizeAttributes>();
    const ElementType type = context.output().type;
    const bool rounds = is_integer(type);
    const std::pair<double, double> range = integer_range(type);
    const WideInput<T> x(context, 0);
    const WideOutput<T> y(context.output());
    for_each_run(attributes, resize_axes(context), [&](const ResizeRun& run) {
      for (int64_t index = 0; index < run.length; ++index) {
        double sum = run.is_outside() ? attributes.outside : 0;
        for (const ResizeTerm& row : run.rows) {
          for (const ResizeTerm& column : run.columns)
            sum += row.weight * column.weight * x[row.offset + column.offset + index];
        }
        y.set(run.offset + index, rounds ? std::clamp(std::rint(sum), range.first, range.second) : sum);
      }
    });
  }
};

void run_resize(KernelContext& context) {
  const auto& attributes = context.attributes<ResizeAttributes>();
  if (attributes.interpolation != Interpolation::nearest) return run_on_floats<Interpolate>(context);
  const TensorView& output = context.output();
  if (context.has_input(crop_input))
    fill_with(Tensor::from_doubles(output.type, {}, {attributes.outside}).data, output);
  const size_t bytes = size_of(output.type);
  const auto* source = context.input(0).as<std::byte>();
  auto* target = output.as<std::byte>();
  for_each_run(attributes, resize_axes(context), [&](const ResizeRun& run) {
    if (run.is_outside()) return;
    std::memcpy(target + (run.offset * bytes),
                source + ((run.rows[0].offset + run.columns[0].offset) * bytes), run.length * bytes);
  });
}

void run_resize_gradient(KernelContext& context) {
  const auto& attributes = context.attributes<ResizeAttributes>();
  const TensorView& output = context.output();
  const WideInput<double> gradient(context, 0);
  std::vector<double> sums(output.size());
  for_each_run(attributes, resize_gradient_axes(context), [&](const ResizeRun& run) {
    for (const ResizeTerm& row : run.rows) {
      for (const ResizeTerm& column : run.columns) {
        add_scaled<double>(&sums[row.offset + column.offset], row.weight * column.weight,
                           gradient.data() + run.offset, run.length);
      }
    }
  });
  convert_elements(ElementType::float64, sums.data(), output.type, output.data, output.size());
}

// A listed axis is left alone if its scale is 1, or without scales if its size stays.
AxisLink link_resize(const InputAxis& from) {
  if (from.input != 0) return {};
  const Node& node = from.node;
  const auto& attributes = node.attributes<ResizeAttributes>();
  const Shape listed = listed_axes(attributes, from.rank());
  const int64_t entry = std::ranges::find(listed, from.axis) - listed.begin();
  if (entry == std::ssize(listed)) return AxisLink::kept(from.axis);
  const Dim& size = from.type().dim(from.axis);
  bool stays = size.is_known() && size == from.output_type().dim(from.axis);
  if (node.is(ops::resize) && node.has_input(scales_input)) {
    const Tensor* scales = node.input(scales_input).constant();
    stays = scales != nullptr && entry < scales->size() && scales->double_at(entry) == 1;
  }
  if (stays && only_stretches(attributes) && !attributes.float32_taps) return AxisLink::kept(from.axis);
  return {.kind = AxisLink::Kind::mixed, .to = from.axis};
}

bool relayout_resize(const Node& node, Relayout& layout) {
  ResizeAttributes attributes = node.attributes<ResizeAttributes>();
  attributes.axes = layout.places_of(listed_axes(attributes, layout.rank()));
  layout.attributes = std::move(attributes);
  return true;
}

// Of the terms that go into one resized element, without antialiasing.
double flops_per_resized(const KernelContext& step) {
  const Interpolation interpolation = step.attributes<ResizeAttributes>().interpolation;
  if (interpolation == Interpolation::nearest) return 0;
  double flops = 2;
  for (int axis = 0; axis < step.output().rank(); ++axis) {
    if (step.input(0).shape[axis] != step.output().shape[axis])
      flops *= interpolation == Interpolation::linear ? 2 : max_resize_terms;
  }
  return flops;
}

}  // namespace

ResizeAxes resize_axes(const KernelContext& context) {
  const auto& attributes = context.attributes<ResizeAttributes>();
  const TensorView& input = context.input(0);
  ResizeAxes axes = stretched_axes(attributes, input.shape, context.output().shape);
  if (is_copy(attributes, input.shape, context.output().shape)) return axes;
  const Shape listed = listed_axes(attributes, input.rank());
  const bool has_scales = context.has_input(scales_input) && context.input(scales_input).size() > 0;
  std::optional<double> common;
  if (!has_scales && attributes.aspect_ratio != AspectRatio::stretch) {
    Shape sizes(listed.size());
    for (size_t index = 0; index < listed.size(); ++index)
      sizes[index] = context.input(sizes_input).integer_at(index);
    common = common_scale(attributes.aspect_ratio, listed, input.shape, sizes);
  }
  for (size_t index = 0; index < listed.size(); ++index) {
    ResizeAxis& axis = axes[listed[index]];
    axis.scale = has_scales ? context.input(scales_input).double_at(index) : common;
    if (!context.has_input(crop_input)) continue;
    axis.start = context.input(crop_input).double_at(index);
    axis.end = context.input(crop_input).double_at(listed.size() + index);
  }
  return axes;
}

ResizeAxes resize_gradient_axes(const KernelContext& context) {
  return stretched_axes(context.attributes<ResizeAttributes>(), context.output().shape,
                        context.input(0).shape);
}

int64_t most_resize_terms(const ResizeAttributes& attributes, int64_t input_size, int64_t output_size) {
  if (attributes.interpolation == Interpolation::nearest) return 1;
  const int64_t width = attributes.interpolation == Interpolation::linear ? 2 : max_resize_terms;
  if (!attributes.antialias) return width;
  // The output's size may have been rounded up.
  const int64_t stretch = (2 * input_size / std::max<int64_t>(1, (2 * output_size) - 1)) + 1;
  return std::clamp<int64_t>((width * stretch) + 2, 1, std::max<int64_t>(1, input_size));
}

int write_resize_terms(const ResizeAttributes& attributes, const ResizeAxis& axis, int64_t position,
                       ResizeTerm* terms) {
  terms[0] = {position, 1};
  if (!axis.changes()) return 1;
  const double source = source_position(attributes.coordinates, axis, position);
  const bool is_inside = source >= 0 && static_cast<float>(source) <= static_cast<float>(axis.input_size - 1);
  if (attributes.coordinates == Coordinates::tf_crop_and_resize && !is_inside) return 0;
  if (attributes.interpolation == Interpolation::nearest) {
    terms[0].offset = inside(axis, nearest_position(attributes.rounding, source));
    return 1;
  }
  if (axis.has_float32_taps)
    return static_cast<int>(
        std::ranges::copy(float32_terms(attributes, axis, static_cast<float>(source)), terms).out - terms);
  const double stretch = attributes.antialias ? std::max(unscale(axis, 1), 1.0) : 1;
  const auto reach =
      static_cast<int64_t>(std::ceil((attributes.interpolation == Interpolation::cubic ? 2 : 1) * stretch));
  const auto below = static_cast<int64_t>(std::floor(source));
  int count = 0;
  double total = 0;
  for (int64_t index = below - reach + 1; index <= below + reach; ++index) {
    const double weight = weight_at(attributes, std::abs(source - index) / stretch);
    if (weight == 0 || (attributes.exclude_outside && inside(axis, index) != index)) continue;
    if (count == 0 || terms[count - 1].offset != inside(axis, index))
      terms[count++] = {inside(axis, index), 0};
    terms[count - 1].weight += weight;
    total += weight;
  }
  for (ResizeTerm& term : std::span(terms, count)) term.weight /= total;
  return count;
}

ResizeTerms resize_terms(const ResizeAttributes& attributes, const ResizeAxis& axis, int64_t position) {
  ResizeTerms terms(most_resize_terms(attributes, axis.input_size, axis.output_size));
  terms.resize(write_resize_terms(attributes, axis, position, terms.data()));
  return terms;
}

void combine_terms(std::span<const ResizeTerm> outer, const ResizeTerms& inner, int64_t size,
                   std::vector<ResizeTerm>& result) {
  result.clear();
  for (const ResizeTerm& one : outer) {
    for (const ResizeTerm& other : inner)
      result.push_back({(one.offset * size) + other.offset, one.weight * other.weight});
  }
}

double cubic_weight(double coefficient, double distance) {
  if (distance < 1) return ((((coefficient + 2) * distance) - (coefficient + 3)) * distance * distance) + 1;
  return coefficient * (distance - 1) * (distance - 2) * (distance - 2);
}

const Op ops::resize = {
    .name = "Resize",
    .summary =
        "x, resampled to other sizes by nearest, linear or cubic interpolation. Exactly one of scales and "
        "sizes is given and not empty. The crop has all starts, then all ends, from 0 to 1. Interpolated "
        "integers round and saturate.",
    .inputs = "x, scales?, sizes?, crop?",
    .default_attributes = defaults_of<ResizeAttributes>,
    .infer = infer_resize,
    .kernel = run_resize,
    .axes = link_resize,
    .relayout = relayout_resize,
    .flops =
        [](const KernelContext& step) { return flops_per_resized(step) * rules::elements(step.output()); },
    .halves = Halves::in_float32};

const Op ops::resize_gradient = {
    .name = "ResizeGradient",
    .summary = "The gradient of the input of a Resize, whose listed axes had those sizes.",
    .inputs = "gradient, sizes",
    .default_attributes = defaults_of<ResizeAttributes>,
    .infer = infer_resize_gradient,
    .kernel = run_resize_gradient,
    .axes = link_resize,
    .flops =
        [](const KernelContext& step) { return flops_per_resized(step) * rules::elements(step.input(0)); },
    .halves = Halves::as_given};

void register_resize_ops(OpList& list) {
  list.insert(list.end(), {&ops::resize, &ops::resize_gradient});
}

}  // namespace graphmill
