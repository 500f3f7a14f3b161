#include "random/data.h"

#include <limits>

#include "base/error.h"

namespace graphmill::random_graphs {
namespace {

constexpr double infinite = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

std::vector<double> random_floats(Dice& dice, int64_t count, bool has_extremes) {
  std::vector<double> values(count);
  const int64_t style = dice.below(100);
  const double scale = dice.pick({1., 1., 1., 1., 0.125, 4., 4., 32.});
  const double filling = dice.pick({0., -0., 1., 1., -1., 0.5, 2.});
  for (double& value : values) {
    if (style < 65) {
      value = dice.signed_fraction() * scale;
    } else if (style < 75) {
      value = (dice.signed_fraction() + 1) * scale;
    } else {
      value = style < 95 ? static_cast<double>(dice.between(-6, 6)) / 2 : filling;
    }
  }
  if (!has_extremes || count == 0 || dice.percent(50)) return values;
  for (int64_t left = dice.between(1, 4); left > 0; --left) {
    const int64_t position = dice.below(count);
    values[position] = dice.pick({not_a_number, infinite, -infinite, 0., -0., -0.});
  }
  return values;
}

Tensor random_integers(Dice& dice, ElementType element, const Shape& shape, bool has_extremes) {
  if (size_of(element) == 1 && dice.percent(70)) return integer_tensor(dice, element, shape, 0, 255);
  const int64_t limit = has_extremes && dice.percent(30) ? int64_t{1} << dice.pick({8, 16, 25, 32, 61}) : 5;
  const bool is_positive = is_unsigned_integer(element) || dice.percent(50);
  return integer_tensor(dice, element, shape, is_positive ? 1 : -limit, limit);
}

}  // namespace

Tensor random_tensor(Dice& dice, ElementType element, const Shape& shape, bool has_extremes) {
  const int64_t count = element_count(shape);
  if (is_float(element))
    return Tensor::from_doubles(element, shape, random_floats(dice, count, has_extremes));
  if (is_integer(element)) return random_integers(dice, element, shape, has_extremes);
  if (element == ElementType::boolean) return integer_tensor(dice, element, shape, 0, 1);
  if (element != ElementType::string) fail(ErrorKind::unsupported, "no random {}", name_of(element));
  std::vector<std::string> words(count);
  for (std::string& word : words) word = dice.pick({"", "a", "b c", "12", "Graph mill"});
  return Tensor::from_strings(shape, std::move(words));
}

Tensor positive_tensor(Dice& dice, ElementType element, const Shape& shape, double scale) {
  std::vector<double> values(element_count(shape));
  for (double& value : values) value = (0.75 + (dice.signed_fraction() / 2)) * scale;
  return Tensor::from_doubles(element, shape, values);
}

Tensor integer_tensor(Dice& dice, ElementType element, const Shape& shape, int64_t low, int64_t high) {
  std::vector<int64_t> values(element_count(shape));
  for (int64_t& value : values) value = dice.between(low, high);
  return Tensor::from_integers(element, shape, values);
}

}  // namespace graphmill::random_graphs
