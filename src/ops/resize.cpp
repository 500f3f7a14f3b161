#include "ops/resize.h"

#include <algorithm>
#include <cstring>

#include "ops/loops.h"
#include "ops/size_rules.h"

namespace graphmill {
namespace {

constexpr int scales_input = 1;
constexpr int sizes_input = 2;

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

void apply_sizes(const TypeContext& context, const Shape& axes, Dims& shape) {
  require_integer(context.input(sizes_input), "the sizes");
  const Dims sizes = integer_list(context, sizes_input).value_or(Dims(axes.size(), Dim::unknown()));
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
  if (attributes.interpolation != Interpolation::nearest && !is_float(x.element))
    fail(ErrorKind::unsupported, "only nearest resizing is supported for {}", name_of(x.element));
  const Dim scales = list_length(context, scales_input);
  const Dim sizes = list_length(context, sizes_input);
  if ((scales == 0 && sizes == 0) || (differ(scales, 0) && differ(sizes, 0)))
    fail(ErrorKind::bad_model, "exactly one of the scales and the sizes must be given");
  if (!x.shape) return context.add_output({x.element});
  const Shape axes = resized_axes(attributes, x.rank());
  require_equal(scales + sizes, std::ssize(axes), "the number of scales or sizes");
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

struct Axis {
  int64_t input_size;
  int64_t output_size;
  // Unset where sizes are given.
  std::optional<double> scale;

  bool changes() const { return input_size != output_size || scale.value_or(1) != 1; }
  // Positions that tie in exact arithmetic must tie here, because nearest resizing rounds them. So the ratio
  // of the sizes is never formed, and the error of a float32 scale such as 0.6 is rounded away.
  double unscale(double position) const {
    if (!scale) return position * input_size / output_size;
    return *scale == std::floor(*scale) ? position / *scale : static_cast<float>(position / *scale);
  }
};

double source_position(Coordinates coordinates, const Axis& axis, double position) {
  const double half_pixel = axis.unscale(position + 0.5) - 0.5;
  switch (coordinates) {
    case Coordinates::half_pixel:
      break;
    case Coordinates::half_pixel_symmetric:
      return half_pixel + ((axis.input_size - axis.unscale(axis.output_size)) / 2);
    case Coordinates::pytorch_half_pixel:
      return axis.output_size > 1 ? half_pixel : 0;
    case Coordinates::align_corners:
      // The whole size, as in ONNX's text and in ONNX Runtime. ONNX's own tests use the unrounded size *
      // scale.
      return axis.output_size > 1 ? position * (axis.input_size - 1) / (axis.output_size - 1) : 0;
    case Coordinates::asymmetric:
      return axis.unscale(position);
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
  return cubic_weight(attributes.cubic_coefficient, distance);
}

// An output element is a weighted sum of input elements.
struct Term {
  int64_t offset;
  double weight;
};
using Terms = absl::InlinedVector<Term, 4>;

// The terms along one axis, whose input elements lie `stride` apart. Positions outside repeat the edge.
Terms terms_at(const ResizeAttributes& attributes, const Axis& axis, int64_t stride, int64_t position) {
  if (!axis.changes()) return {{position * stride, 1}};
  const auto offset_of = [&](int64_t index) {
    return std::clamp<int64_t>(index, 0, axis.input_size - 1) * stride;
  };
  const double source = source_position(attributes.coordinates, axis, position);
  if (attributes.interpolation == Interpolation::nearest)
    return {{offset_of(nearest_position(attributes.rounding, source)), 1}};
  const auto below = static_cast<int64_t>(std::floor(source));
  Terms terms;
  double total = 0;
  for (int64_t index = below - 1; index <= below + 2; ++index) {
    const double weight = weight_at(attributes, std::abs(source - index));
    if (weight == 0 || (attributes.exclude_outside && offset_of(index) != index * stride)) continue;
    if (terms.empty() || terms.back().offset != offset_of(index)) terms.push_back({offset_of(index), 0});
    terms.back().weight += weight;
    total += weight;
  }
  for (Term& term : terms) term.weight /= total;
  return terms;
}

// Calls body(output offset, terms, length) for each run of elements along the trailing axes that do not
// change.
void for_each_run(const KernelContext& context,
                  absl::FunctionRef<void(int64_t, std::span<const Term>, int64_t)> body) {
  const auto& attributes = context.attributes<ResizeAttributes>();
  const TensorView& input = context.input(0);
  Shape outer = context.output().shape;
  absl::InlinedVector<Axis, 8> axes;
  for (int axis = 0; axis < input.rank(); ++axis) axes.push_back({input.shape[axis], outer[axis]});
  if (context.has_input(scales_input) && context.input(scales_input).size() > 0) {
    int64_t index = 0;
    for (const int64_t axis : resized_axes(attributes, input.rank()))
      axes[axis].scale = context.input(scales_input).double_at(index++);
  }
  while (axes.size() > 1 && !axes.back().changes()) axes.pop_back();
  outer.resize(axes.size() - 1);
  const Shape strides = strides_of(input.shape);
  const int64_t length = strides[outer.size()];
  std::vector<Terms> columns(axes.back().output_size);
  for (size_t column = 0; column < columns.size(); ++column)
    columns[column] = terms_at(attributes, axes.back(), length, column);

  const auto combine = [](std::span<const Term> first, const Terms& second, std::vector<Term>& result) {
    result.clear();
    for (const Term& one : first) {
      for (const Term& other : second)
        result.push_back({one.offset + other.offset, one.weight * other.weight});
    }
  };
  std::vector<Term> row_terms;
  std::vector<Term> terms;
  Walk walk(outer);
  for (int64_t offset = 0, end = context.output().size(); offset < end; walk.next()) {
    row_terms = {{0, 1}};
    for (size_t axis = 0; axis < outer.size(); ++axis) {
      combine(row_terms, terms_at(attributes, axes[axis], strides[axis], walk.position()[axis]), terms);
      row_terms.swap(terms);
    }
    for (const Terms& column : columns) {
      combine(row_terms, column, terms);
      body(offset, terms, length);
      offset += length;
    }
  }
}

struct Interpolate {
  template <typename T>
  static void run(KernelContext& context) {
    const WideInput<T> x(context, 0);
    const WideOutput<T> y(context.output());
    for_each_run(context, [&](int64_t offset, std::span<const Term> terms, int64_t length) {
      for (int64_t index = 0; index < length; ++index) {
        double sum = 0;
        for (const Term& term : terms) sum += term.weight * x[term.offset + index];
        y.set(offset + index, sum);
      }
    });
  }
};

void run_resize(KernelContext& context) {
  if (context.attributes<ResizeAttributes>().interpolation != Interpolation::nearest)
    return run_on_floats<Interpolate>(context);
  const size_t bytes = size_of(context.input(0).type);
  for_each_run(context, [&](int64_t offset, std::span<const Term> terms, int64_t length) {
    std::memcpy(context.output().as<std::byte>() + (offset * bytes),
                context.input(0).as<std::byte>() + (terms[0].offset * bytes), length * bytes);
  });
}

}  // namespace

double cubic_weight(double coefficient, double distance) {
  if (distance < 1) return ((((coefficient + 2) * distance) - (coefficient + 3)) * distance * distance) + 1;
  return coefficient * (distance - 1) * (distance - 2) * (distance - 2);
}

const Op ops::resize = {.name = "Resize",
                        .most_inputs = 3,
                        .default_attributes = defaults_of<ResizeAttributes>,
                        .infer = infer_resize,
                        .kernel = run_resize};

void register_resize_ops(OpList& list) {
  list.push_back(&ops::resize);
}

}  // namespace graphmill
