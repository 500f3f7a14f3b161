#include "report/preview.h"

#include <fmt/core.h>

#include <cmath>

#include "ir/spelling.h"
#include "report/formatting.h"

namespace graphmill {
namespace {

constexpr int64_t max_shown_whole = 12;
constexpr int64_t shown_otherwise = 8;
constexpr size_t max_shown_bytes = 200;

std::string element_text(const TensorView& tensor, int64_t index) {
  if (tensor.type == ElementType::string) {
    const std::string_view text = tensor.string_at(index);
    return quote(text.substr(0, max_shown_bytes)) + (text.size() > max_shown_bytes ? "..." : "");
  }
  if (tensor.type == ElementType::complex64)
    return fmt::format("{:.6g}{:+.6g}j", tensor.as<float>()[2 * index], tensor.as<float>()[(2 * index) + 1]);
  if (is_float(tensor.type)) {
    const double value = tensor.double_at(index);
    return std::isnan(value) ? "nan" : fmt::format("{:.6g}", value);
  }
  if (tensor.type == ElementType::uint64) return std::to_string(tensor.as<std::uint64_t>()[index]);
  if (tensor.type == ElementType::boolean) return tensor.integer_at(index) != 0 ? "true" : "false";
  return std::to_string(tensor.integer_at(index));
}

bool is_less(const TensorView& tensor, int64_t first, int64_t second) {
  if (is_float(tensor.type)) return tensor.double_at(first) < tensor.double_at(second);
  if (tensor.type == ElementType::uint64) {
    return tensor.as<std::uint64_t>()[first] < tensor.as<std::uint64_t>()[second];
  }
  return tensor.integer_at(first) < tensor.integer_at(second);
}

// "9.25 at [0, 281]".
std::string located_element(const TensorView& tensor, int64_t index) {
  Shape position = strides_of(tensor.shape);
  for (int axis = 0; axis < tensor.rank(); ++axis)
    position[axis] = index / position[axis] % tensor.shape[axis];
  return fmt::format("{} at {}", element_text(tensor, index), to_string(position));
}

std::string extremes(const TensorView& tensor) {
  std::optional<int64_t> smallest;
  std::optional<int64_t> largest;
  int64_t nans = 0;
  const int64_t size = tensor.size();
  for (int64_t index = 0; index < size; ++index) {
    if (std::isnan(tensor.double_at(index))) {
      ++nans;
      continue;
    }
    if (!smallest || is_less(tensor, index, *smallest)) smallest = index;
    if (!largest || is_less(tensor, *largest, index)) largest = index;
  }
  std::vector<std::string> parts;
  if (smallest) parts.push_back("min " + located_element(tensor, *smallest));
  if (largest) parts.push_back("max " + located_element(tensor, *largest));
  if (nans > 0) parts.push_back(counted(nans, "NaN"));
  return comma_list(parts);
}

}  // namespace

std::string preview(std::string_view name, const TensorView& tensor) {
  const std::string title =
      fmt::format("{}: {}{}", printable(name), name_of(tensor.type), to_string(tensor.shape));
  const int64_t size = tensor.size();
  if (size == 0) return title + "\n";
  const int64_t shown = size <= max_shown_whole ? size : shown_otherwise;
  std::vector<std::string> elements(shown);
  for (int64_t index = 0; index < shown; ++index) elements[index] = element_text(tensor, index);
  if (shown == size) return fmt::format("{}\n  {}\n", title, comma_list(elements));
  return fmt::format("{}\n  {}, ... ({} more)\n{}", title, comma_list(elements), size - shown,
                     is_convertible(tensor.type) ? "  " + extremes(tensor) + "\n" : "");
}

}  // namespace graphmill
