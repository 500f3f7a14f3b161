#include <bit>
#include <cmath>

#include "engines/twin.h"
#include "ops/elementwise/activation.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/functions.h"
#include "ops/elementwise/unary.h"

namespace graphmill {
namespace {

constexpr std::string_view family = "elementwise";
constexpr double float_step = std::numeric_limits<float>::epsilon();
constexpr double min_normal = std::numeric_limits<float>::min();
constexpr double min_float = std::numeric_limits<float>::denorm_min();

// Floats of every size and both signs, a dense range where functions bend, and the special values.
Tensor sweep() {
  using Limits = std::numeric_limits<float>;
  std::vector<double> values{NAN};
  const auto add_both_signs = [&](double size) { values.insert(values.end(), {size, -size}); };
  for (const float size : {0.0F, Limits::denorm_min(), Limits::min(), Limits::max(), Limits::infinity(),
                           std::nextafter(0.5F, 0.0F), std::nextafter(1.0F, 0.0F), std::nextafter(1.0F, 2.0F),
                           88.72283F, 88.72284F, 0x1p23F - 0.5F, 0x1p23F + 1}) {
    add_both_signs(size);
  }
  for (std::uint32_t bits = 0; bits < 0x7f800000; bits += 400'009) add_both_signs(std::bit_cast<float>(bits));
  for (int step = 0; step < 4096; ++step) add_both_signs(step / 512.0);
  for (int step = 0; step < 2048; ++step) add_both_signs(step / 16.0);
  return Tensor::from_doubles(ElementType::float32, {std::ssize(values)}, values);
}

// Sets some sizes to 1, and may drop leading axes.
Shape narrowed(Random& random, Shape shape) {
  if (random.integer(0, 2) == 0) return shape;
  for (int64_t& size : shape) size = random.coin() ? 1 : size;
  if (random.coin()) shape.erase(shape.begin(), shape.begin() + random.integer(0, shape.size()));
  return shape;
}

Tolerance tolerance_of(const FastError& error) {
  return {.relative = error.steps * float_step, .absolute = error.absolute};
}

TEST(VectorMath, EachFastFormulaIsAsAccurateAsItsDefinitionSays) {
  const Tensor x = sweep();
  Random random(1);
  const Tensor other = random.with_special_values(random.floats(x.shape, -4, 4), 10);
  int tested = 0;
  for (const ElementwiseFunction& function : elementwise_functions()) {
    if (!function.has_fast_formula) continue;
    const int arity = function.op->required_inputs;
    std::vector<TwinInput> inputs = {x, other};
    inputs.erase(inputs.begin() + arity, inputs.end());
    EXPECT_TRUE(matches_twin(family, *function.op, inputs, {}, tolerance_of(function.error)))
        << function.op->name;
    ++tested;
  }
  EXPECT_GE(tested, 39);
}

TEST(VectorMath, EachActivationIsAsAccurateAsItsDefinitionSays) {
  const Tensor x = sweep();
  for (const ActivationDefinition& definition : activation_definitions()) {
    EXPECT_TRUE(matches_twin(family, ops::activate, {x}, usual_activation(definition.kind),
                             tolerance_of(definition.facts->error)))
        << definition.name;
  }
}

TEST(VectorMath, ClipsAreExact) {
  const Tensor x = sweep();
  EXPECT_TRUE(matches_twin(family, ops::activate, {x}, Activation{}, exact));
  for (const auto& [low, high] : {std::pair{0.0F, INFINITY}, {-1, 6}, {2, 1}}) {
    const Activation clip = {.kind = ActivationKind::clip, .alpha = low, .beta = high};
    EXPECT_TRUE(matches_twin(family, ops::activate, {x}, clip, exact));
  }
}

TEST(VectorMath, GeluKeepsFourDigitsOfItsTail) {
  for (const ActivationKind kind : {ActivationKind::gelu, ActivationKind::gelu_tanh})
    EXPECT_TRUE(matches_twin(family, ops::activate, {sweep()}, Activation{kind}, {1e-4, 16 * min_float}));
}

TEST(VectorMath, ConstantPowersMatch) {
  const Tensor x = sweep();
  for (const double exponent : {2.0, 3.0, 0.5, -1.0}) {
    const Tensor constant = Tensor::from_doubles(ElementType::float32, {}, {exponent});
    EXPECT_TRUE(matches_twin(family, ops::pow, {x, as_constant(constant)}, {},
                             {float_step, min_normal * float_step}));
  }
  EXPECT_TRUE(matches_twin(
      family, ops::pow, {x, as_constant(Tensor::from_integers(ElementType::int64, {1, 1}, {2}))}, {}, exact));
}

TEST(VectorElementwise, HandlesEveryTail) {
  Random random(2);
  for (int64_t count = 1; count <= 35; ++count) {
    EXPECT_TRUE(matches_twin(family, ops::neg, {random.floats({count})}, {}, exact));
  }
}

TEST(VectorElementwise, BinaryOpsBroadcast) {
  Random random(3);
  for (int round = 0; round < 300; ++round) {
    const Op& op =
        *random.pick({&ops::add, &ops::sub, &ops::mul, &ops::div, &ops::max, &ops::min, &ops::prelu});
    const Shape shape = random.shape(random.integer(0, 5));
    const Tensor left = random.floats(&op == &ops::prelu ? shape : narrowed(random, shape));
    const Tensor right = random.floats(narrowed(random, shape));
    EXPECT_TRUE(matches_twin(family, op,
                             {random.with_special_values(left, 10), random.with_special_values(right, 10)},
                             {}, exact));
  }
}

TEST(VectorElementwise, LargeBroadcastsAreSharedAmongWorkers) {
  const std::pair<Shape, Shape> cases[] = {
      {{70001}, {70001}},         {{70001}, {}},
      {{150, 150, 3}, {3}},       {{150, 150, 3}, {150, 150, 1}},
      {{3, 150, 150}, {3, 1, 1}}, {{5, 1400, 9}, {5, 1, 9}},
      {{301, 1}, {201}},          {{40, 1, 41}, {43, 1}},
  };
  Random random(4);
  for (const auto& [left, right] : cases) {
    EXPECT_TRUE(matches_twin(family, ops::sub, {random.floats(left), random.floats(right)}, {}, exact));
  }
}

TEST(VectorElementwise, WhereBroadcastsAllThreeInputs) {
  Random random(5);
  for (int round = 0; round < 150; ++round) {
    const Shape shape = random.shape(random.integer(0, 4), round < 5 ? 80000 : 3000);
    const Tensor condition = random.floats(narrowed(random, shape), 0, 2)
                                 .converted(ElementType::int32)
                                 .converted(ElementType::boolean);
    const Tensor if_true = random.with_special_values(random.floats(narrowed(random, shape)), 10);
    const Tensor if_false = random.floats(narrowed(random, shape));
    EXPECT_TRUE(matches_twin(family, ops::where, {condition, if_true, if_false}, {}, exact));
  }
}

}  // namespace
}  // namespace graphmill
