#include "ops/complex.h"

#include <cstring>
#include <unsupported/Eigen/FFT>

#include "ops/loops.h"
#include "ops/size_rules.h"

namespace graphmill {
namespace {

// Eigen counts in int, and multiplies indices.
constexpr int64_t longest_signal = int64_t{1} << 27;

void infer_as_pairs(TypeContext& context) {
  require_element(context.input(0), ElementType::complex64, "the input");
  std::optional<Dims> shape = context.input(0).shape;
  if (shape) shape->emplace_back(2);
  context.add_output({ElementType::float32, std::move(shape)});
}

void infer_as_complex(TypeContext& context) {
  const TensorType& pairs = context.input(0);
  require_element(pairs, ElementType::float32, "the pairs");
  std::optional<Dims> shape = pairs.shape;
  if (shape) {
    require_equal(pairs.dim(normalise_axis(-1, pairs.rank())), 2, "the size of the last axis");
    shape->pop_back();
  }
  context.add_output({ElementType::complex64, std::move(shape)});
}

void copy_bytes(KernelContext& context) {
  std::memcpy(context.output().data, context.input(0).data, context.output().bytes());
}

void infer_fourier(TypeContext& context) {
  const auto& attributes = context.attributes<FourierAttributes>();
  const TensorType& x = context.input(0);
  const ElementType signal = attributes.real_signal ? ElementType::float32 : ElementType::complex64;
  require_element(x, attributes.inverse ? ElementType::complex64 : signal, "the input");
  if (attributes.real_signal && !context.has_input(1))
    fail(ErrorKind::bad_model, "a transform of a real signal needs its length");
  std::optional<Dims> shape = x.shape;
  if (shape) {
    Dim& size = (*shape)[normalise_axis(attributes.axis, x.rank())];
    if (context.has_input(1)) {
      const std::optional<Dims> length = index_list(context, 1, "the length");
      require_length(length, 1, "the length");
      size = length ? length->front() : Dim::unknown();
      require_size(size, "the length");
    }
    if (size.is_constant() && size.value() > longest_signal)
      fail(ErrorKind::limit, "a signal of {} elements is too long to transform", size.value());
    if (attributes.real_signal && !attributes.inverse) size = min(floor_divide(size, 2) + 1, size);
  }
  context.add_output(checked_type(attributes.inverse ? signal : ElementType::complex64, std::move(shape)));
}

using Line = std::vector<std::complex<double>>;

// Fills `line` with at most `count` elements of the input, then zeros.
void read_line(const TensorView& x, const Lines& lines, int64_t position, int64_t count, Line& line) {
  std::ranges::fill(line, 0);
  for (int64_t index = 0; index < std::min(count, lines.length); ++index) {
    const int64_t at = lines.offset(position, index);
    line[index] = x.type == ElementType::float32 ? x.as<float>()[at] : x.as<std::complex<float>>()[at];
  }
}

void write_line(const Line& line, const TensorView& y, const Lines& lines, int64_t position) {
  for (int64_t index = 0; index < lines.length; ++index) {
    const int64_t at = lines.offset(position, index);
    if (y.type == ElementType::float32) {
      y.as<float>()[at] = static_cast<float>(line[index].real());
    } else {
      y.as<std::complex<float>>()[at] = line[index];
    }
  }
}

void run_fourier(KernelContext& context) {
  const auto& attributes = context.attributes<FourierAttributes>();
  const Lines from(context.input(0).shape, attributes.axis);
  const Lines to(context.output().shape, attributes.axis);
  const int64_t length = context.has_input(1) ? context.input(1).integer_at(0) : from.length;
  const int64_t given = attributes.real_signal && attributes.inverse ? (length / 2) + 1 : length;
  Eigen::FFT<double> transform;
  Line line(length);
  Line result(length);
  for (int64_t position = 0; position < to.count; ++position) {
    read_line(context.input(0), from, position, given, line);
    for (int64_t index = given; index < length; ++index) line[index] = std::conj(line[length - index]);
    if (length == 1) {
      // Eigen cannot plan this one.
      result = line;
    } else if (attributes.inverse) {
      transform.inv(result.data(), line.data(), length);
    } else {
      transform.fwd(result.data(), line.data(), length);
    }
    write_line(result, context.output(), to, position);
  }
}

}  // namespace

const Op ops::as_pairs = {.name = "AsPairs", .infer = infer_as_pairs, .kernel = copy_bytes};
const Op ops::as_complex = {.name = "AsComplex", .infer = infer_as_complex, .kernel = copy_bytes};
const Op ops::fourier = {.name = "Fourier",
                         .most_inputs = 2,
                         .default_attributes = defaults_of<FourierAttributes>,
                         .infer = infer_fourier,
                         .kernel = run_fourier};

void register_complex_ops(OpList& list) {
  list.insert(list.end(), {&ops::as_pairs, &ops::as_complex, &ops::fourier});
}

}  // namespace graphmill
