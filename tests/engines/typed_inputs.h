// Inputs of any element type, for the tests of the kernels that serve them all.
#pragma once

#include "engines/twin.h"

namespace graphmill {

inline Tensor integer_vector(const std::vector<int64_t>& values, ElementType type = ElementType::int64) {
  return Tensor::from_integers(type, {std::ssize(values)}, values);
}

// Whole numbers, of which many are equal. Both ends are included.
inline Tensor random_integers(Random& random, ElementType type, const Shape& shape, int64_t lowest,
                              int64_t highest) {
  std::vector<int64_t> values(element_count(shape));
  for (int64_t& value : values) value = random.integer(lowest, highest);
  return Tensor::from_integers(type, shape, values);
}

// Every tenth case is large enough for several workers.
inline Shape round_shape(Random& random, int round, int rank) {
  return random.shape(rank, round % 10 == 0 ? 100000 : 2000);
}

// In every third case, floats have NaN, infinities and zeros of both signs.
inline Tensor round_values(Random& random, int round, ElementType type, const Shape& shape, float lowest,
                           float highest) {
  const Tensor floats = random.floats(shape, lowest, highest);
  return (is_float(type) && round % 3 == 0 ? random.with_special_values(floats, 60) : floats).converted(type);
}

inline ElementType pick_number_type(Random& random) {
  return random.pick({ElementType::float32, ElementType::float32, ElementType::float64, ElementType::int32,
                      ElementType::int64});
}

inline ElementType pick_ordered_type(Random& random) {
  return random.integer(0, 3) == 0 ? random.pick({ElementType::int8, ElementType::uint8})
                                   : pick_number_type(random);
}

inline ElementType pick_element_size(Random& random) {
  return random.pick({ElementType::int8, ElementType::int16, ElementType::float32, ElementType::float32,
                      ElementType::int64});
}

inline ElementType pick_index_type(Random& random) {
  return random.pick({ElementType::int32, ElementType::int64});
}

}  // namespace graphmill
