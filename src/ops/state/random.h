// Random numbers as a pure function of a key and a counter: Philox 4x32-10, drawn on as TensorFlow does.
#pragma once

#include <array>

#include "ir/op.h"

namespace graphmill {

enum class Distribution : std::uint8_t {
  uniform,  // Floats from 0 to below 1. Integers from `low` to below `high`, or of all values.
  normal,
  truncated_normal,  // Within two standard deviations.
  permutation,       // The integers from 0, shuffled.
};

struct RandomAttributes {
  Distribution distribution = Distribution::uniform;
  ElementType element = ElementType::float32;
  void visit(AttributeVisitor& visitor) {
    visitor.choice("distribution", distribution, {"uniform", "normal", "truncated_normal", "permutation"});
    visitor.field("element", element);
  }
};

// State::named<RandomCounter>(name).
struct RandomCounter {
  uint64_t value = 0;
};

struct CounterAttributes {
  std::string name;
  // The count then starts at a place that the RandomSeed picks, and the numbers drawn follow from that.
  bool is_unseeded = false;
  void visit(AttributeVisitor& visitor) {
    visitor.field("name", name);
    visitor.field("unseeded", is_unseeded);
  }
};

// The logarithm of a normal number's radius takes no smaller fraction.
constexpr double least_radius_fraction = 1e-7;
// A truncated normal number lies below this. Rejection uses any number of words, so each has blocks set
// aside.
constexpr float truncation = 2;
constexpr int64_t blocks_for_truncated = 64;

// The pair of normal numbers that two words give, for every type but float64.
std::array<double, 2> normals_of_words(std::uint32_t first, std::uint32_t second);

struct IntegerBounds {
  int64_t low;
  std::uint64_t range;
};
// Of a Random step that has them. Fails if they are empty.
std::optional<IntegerBounds> integer_bounds(const KernelContext& context);

// The key of a node that has no seed.
int64_t seed_of_name(std::string_view name);

namespace ops {
extern const Op random;
extern const Op advance_counter;
extern const Op pick_classes;
}  // namespace ops

void register_random_ops(OpList& list);

}  // namespace graphmill
