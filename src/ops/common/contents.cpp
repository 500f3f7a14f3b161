#include "ops/common/contents.h"

#include <algorithm>

#include "ir/polynomial.h"

namespace graphmill {
namespace {

int64_t wrapped(int64_t value, ElementType type) {
  int64_t narrow = 0;
  convert_elements(ElementType::int64, &value, type, &narrow, 1);
  convert_elements(type, &narrow, ElementType::int64, &value, 1);
  return value;
}

// TensorFlow computes shapes in int32, so small multiples of sizes are taken to fit it, as sizes do. A large
// coefficient is the mark of a hash, which means to wrap.
bool is_size_arithmetic(const Dim& value) {
  constexpr int64_t largest_coefficient = int64_t{1} << 20;
  return std::ranges::all_of(DimAlgebra::terms(value), [](const Term& term) {
    return term.coefficient >= -largest_coefficient && term.coefficient <= largest_coefficient;
  });
}

Dim converted(const Dim& value, ElementType type) {
  if (!value.is_known() || type == ElementType::int64) return value;
  if (type == ElementType::uint64) return value.lowest() >= 0 ? value : Dim::unknown();
  if (value.is_constant()) return wrapped(value.value(), type);
  const auto fits = [&](int64_t bound) { return wrapped(bound, type) == bound; };
  if (fits(value.lowest()) && fits(value.highest())) return value;
  if (type == ElementType::int32 && is_size_arithmetic(value)) return value;
  return type == ElementType::boolean ? 1 - is_equal(value, 0) : Dim::unknown();
}

Dims contents_in(const TensorType& source, const StridedRegion& region) {
  Dims contents;
  const StridedWalk walk(region.shape, {&region.strides, 1});
  walk.for_each_row([&](int64_t, const StridedWalk::Offsets& offsets) {
    for (int64_t index = 0; index < walk.row_length(); ++index) {
      contents.push_back(content_at(source, region.offset + offsets[0] + (index * walk.row_strides()[0])));
    }
  });
  return contents;
}

}  // namespace

bool is_followed(const TensorType& type) {
  if (is_float(type.element)) return false;
  const std::optional<Shape> shape = type.constant_shape();
  return shape && element_count(*shape) <= max_followed_elements;
}

Dim content_at(const TensorType& type, int64_t index) {
  return type.contents ? type.contents->at(index) : Dim::unknown();
}

TensorType with_contents(TensorType type, Dims contents) {
  if (!is_followed(type)) return type;
  for (Dim& value : contents) value = converted(value, type.element);
  if (contents.empty() || std::ranges::any_of(contents, &Dim::is_known)) type.contents = std::move(contents);
  return type;
}

TensorType follow_region(TensorType result, const TensorType& source,
                         absl::FunctionRef<StridedRegion(const Shape&, const Shape&)> region) {
  if (!source.contents || !is_followed(result)) return result;
  Dims contents = contents_in(source, region(*source.constant_shape(), *result.constant_shape()));
  return with_contents(std::move(result), std::move(contents));
}

TensorType follow_elementwise(TensorType result, const TypeContext& context,
                              absl::FunctionRef<Dim(std::span<const Dim>)> function) {
  if (!is_followed(result)) return result;
  const Shape shape = *result.constant_shape();
  std::vector<Dims> inputs;
  for (int index = 0; index < context.input_count(); ++index) {
    const TensorType& input = context.input(index);
    if (!is_followed(input)) return result;
    inputs.push_back(contents_in(input, {shape, broadcast_strides(*input.constant_shape(), shape.size())}));
  }
  Dims contents(element_count(shape));
  Dims operands(inputs.size());
  for (size_t position = 0; position < contents.size(); ++position) {
    for (size_t index = 0; index < inputs.size(); ++index) operands[index] = inputs[index][position];
    contents[position] = function(operands);
  }
  return with_contents(std::move(result), std::move(contents));
}

Dim magnitude(const Dim& value) {
  return max(value, 0 - value);
}

Dim is_less(const Dim& first, const Dim& second) {
  if (!first.is_known() || !second.is_known()) return Dim::unknown();
  if (first.highest() < second.lowest()) return 1;
  if (first.lowest() >= second.highest()) return 0;
  return min(max(second - first, 0), 1);
}

Dim is_equal(const Dim& first, const Dim& second) {
  if (first == second) return 1;
  if (differ(first, second)) return 0;
  return 1 - min(magnitude(first - second), 1);
}

}  // namespace graphmill
