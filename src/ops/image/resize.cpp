#include "ops/image/resize.h"

#include <algorithm>
#include <cstring>

#include "base/pacer.h"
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

void apply_sizes(const TypeContext& context, const Shape& axes, Dims& shape) {
  require_integer(context.input(sizes_input), "the sizes");
  Dims sizes = integer_list(context, sizes_input).value_or(Dims(axes.size(), Dim::unknown()));
  const AspectRatio policy = context.attributes<ResizeAttributes>().aspect_ratio;
  if (policy != AspectRatio::stretch) sizes = proportional_sizes(policy, axes, shape, sizes);
  for (size_t index = 0; index < axes.size(); ++index) {
    Dim& size = shape[axes[index]];
    const Dim& wanted = sizes[index];
    if (wanted.is_constant() && (wanted.value() < 0 || (wanted.value() > 0 && size == 0)))
      fail(ErrorKind::bad_model, "cannot resize an axis from {} to {}", to_string(size), wanted.value());
    size = wanted;
  }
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
    apply_sizes(context, axes, shape);
  } else {
    for (const int64_t axis : axes) shape[axis] = Dim::unknown();
  }
  context.add_output({x.element, std::move(shape)});
}

// Positions that tie in exact arithmetic must tie here, because nearest resizing rounds them. So the ratio of
// the sizes is never formed, and the error of a float32 scale such as 0.6 is rounded away.
double unscale(const ResizeAxis& axis, double position) {
  if (!axis.scale) return position * axis.input_size / axis.output_size;
  const double scale = *axis.scale;
  return scale == std::floor(scale) ? position / scale : static_cast<float>(position / scale);
}

// Spreads the output over the input, with the first and the last positions on each other.
double spread(const ResizeAxis& axis, double position) {
  return axis.output_size > 1 ? position * (axis.input_size - 1) / (axis.output_size - 1) : 0;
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

// Calls body(output offset, terms, length) for each run of elements along the trailing axes that do not
// change. The terms' offsets count such runs.
void for_each_run(const KernelContext& context,
                  absl::FunctionRef<void(int64_t, std::span<const ResizeTerm>, int64_t)> body) {
  const auto& attributes = context.attributes<ResizeAttributes>();
  ResizeAxes axes = resize_axes(context);
  int64_t length = 1;
  for (; axes.size() > 1 && !axes.back().changes(); axes.pop_back()) length *= axes.back().input_size;
  if (axes.empty()) axes.push_back({1, 1});
  const Shape outer(context.output().shape.begin(), context.output().shape.begin() + std::ssize(axes) - 1);
  std::vector<ResizeTerms> columns(axes.back().output_size);
  for (size_t column = 0; column < columns.size(); ++column)
    columns[column] = resize_terms(attributes, axes.back(), column);

  std::vector<ResizeTerm> row_terms;
  std::vector<ResizeTerm> terms;
  Walk walk(outer);
  Pacer pacer;
  for (int64_t offset = 0, end = context.output().size(); offset < end; walk.next()) {
    row_terms = {{0, 1}};
    for (size_t axis = 0; axis < outer.size(); ++axis) {
      combine_terms(row_terms, resize_terms(attributes, axes[axis], walk.position()[axis]),
                    axes[axis].input_size, terms);
      row_terms.swap(terms);
    }
    for (const ResizeTerms& column : columns) {
      combine_terms(row_terms, column, axes.back().input_size, terms);
      body(offset, terms, length);
      pacer.count(std::ssize(terms) * length);
      offset += length;
    }
  }
}

// The nearest value of an integer type. Conversion itself saturates the widest types.
double rounded_for(ElementType type, double value) {
  const double count = std::ldexp(1, static_cast<int>(8 * size_of(type)));
  const double lowest = is_signed_integer(type) ? -count / 2 : 0;
  return std::clamp(std::nearbyint(value), lowest, lowest + count - 1);
}

struct Interpolate {
  template <typename T>
  static void run(KernelContext& context) {
    const float outside = context.attributes<ResizeAttributes>().outside;
    const ElementType type = context.output().type;
    const bool rounds = is_integer(type);
    const WideInput<T> x(context, 0);
    const WideOutput<T> y(context.output());
    for_each_run(context, [&](int64_t offset, std::span<const ResizeTerm> terms, int64_t length) {
      for (int64_t index = 0; index < length; ++index) {
        double sum = terms.empty() ? outside : 0;
        for (const ResizeTerm& term : terms) sum += term.weight * x[(term.offset * length) + index];
        y.set(offset + index, rounds ? rounded_for(type, sum) : sum);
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
  for_each_run(context, [&](int64_t offset, std::span<const ResizeTerm> terms, int64_t length) {
    if (terms.empty()) return;
    std::memcpy(address_of(output, offset), address_of(context.input(0), terms[0].offset * length),
                length * size_of(output.type));
  });
}

}  // namespace

ResizeAxes resize_axes(const KernelContext& context) {
  const auto& attributes = context.attributes<ResizeAttributes>();
  const TensorView& input = context.input(0);
  ResizeAxes axes;
  Shape listed;
  for (int axis = 0; axis < input.rank(); ++axis) {
    axes.push_back({input.shape[axis], context.output().shape[axis]});
    if (attributes.axes.empty()) listed.push_back(axis);
  }
  for (const int64_t axis : attributes.axes) listed.push_back(normalise_axis(axis, input.rank()));
  if (attributes.copies_same_shape && input.shape == context.output().shape) return axes;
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

ResizeTerms resize_terms(const ResizeAttributes& attributes, const ResizeAxis& axis, int64_t position) {
  if (!axis.changes()) return {{position, 1}};
  // Positions outside repeat the edge.
  const auto inside = [&](int64_t index) { return std::clamp<int64_t>(index, 0, axis.input_size - 1); };
  const double source = source_position(attributes.coordinates, axis, position);
  const bool is_inside = source >= 0 && static_cast<float>(source) <= static_cast<float>(axis.input_size - 1);
  if (attributes.coordinates == Coordinates::tf_crop_and_resize && !is_inside) return {};
  if (attributes.interpolation == Interpolation::nearest)
    return {{inside(nearest_position(attributes.rounding, source)), 1}};
  const double stretch = attributes.antialias ? std::max(unscale(axis, 1), 1.0) : 1;
  const auto reach = static_cast<int64_t>(std::ceil(2 * stretch));
  const auto below = static_cast<int64_t>(std::floor(source));
  ResizeTerms terms;
  double total = 0;
  for (int64_t index = below - reach + 1; index <= below + reach; ++index) {
    const double weight = weight_at(attributes, std::abs(source - index) / stretch);
    if (weight == 0 || (attributes.exclude_outside && inside(index) != index)) continue;
    if (terms.empty() || terms.back().offset != inside(index)) terms.push_back({inside(index), 0});
    terms.back().weight += weight;
    total += weight;
  }
  for (ResizeTerm& term : terms) term.weight /= total;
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

const Op ops::resize = {.name = "Resize",
                        .max_inputs = 4,
                        .default_attributes = defaults_of<ResizeAttributes>,
                        .infer = infer_resize,
                        .kernel = run_resize};

void register_resize_ops(OpList& list) {
  list.push_back(&ops::resize);
}

}  // namespace graphmill
