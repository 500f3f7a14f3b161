#include "ops/elementwise/fused_elementwise.h"

#include "engines/twin.h"
#include "ops/elementwise/activation.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"

namespace graphmill {
namespace {

// Ops that round exactly, on three inputs and on every register.
FusedElementwiseAttributes random_program(Random& random) {
  FusedElementwiseAttributes program;
  std::vector<FusedOperand> readable = {{.number = 0.75F}};
  for (const int index : {0, 1, 2}) readable.push_back({FusedOperand::Kind::input, index});
  for (int64_t left = random.integer(1, 20); left > 0; --left) {
    FusedInstruction& instruction = program.instructions.emplace_back();
    instruction.op = random.pick({&ops::add, &ops::sub, &ops::mul, &ops::div, &ops::prelu, &ops::neg,
                                  &ops::sqrt, &ops::floor, &ops::activate, &ops::less, &ops::less_or_equal,
                                  &ops::equal, &ops::is_nan, &ops::where});
    if (instruction.op == &ops::activate) instruction.attributes = Activation{ActivationKind::clip, -1, 2};
    const auto any = [&] { return readable[random.integer(0, std::ssize(readable) - 1)]; };
    instruction.operands = {readable.back(), any(), any()};
    if (random.coin()) std::swap(instruction.operands[0], instruction.operands[1]);
    instruction.target = static_cast<int>(random.integer(0, max_fused_values - 1));
    readable.push_back({FusedOperand::Kind::in_register, instruction.target});
  }
  return program;
}

TEST(VectorFusedElementwise, MatchesItsTwinAcrossTilesAndThreads) {
  Random random(1);
  for (int round = 0; round < 60; ++round) {
    const Shape shape = {random.pick({1, 3, 8, 17, 1024, 1025, 20'001})};
    const std::vector<TwinInput> inputs = {random.with_special_values(random.floats(shape), 20),
                                           random.floats({1}), random.floats(shape)};
    EXPECT_TRUE(matches_twin("elementwise", ops::fused_elementwise, inputs, random_program(random), {}));
  }
}

TEST(VectorFusedElementwise, MatchesItsTwinWhereInputsBroadcastOrAreBoolean) {
  Random random(2);
  for (int round = 0; round < 150; ++round) {
    const Shape shape = {random.pick({1, 3}), random.pick({1, 2, 40}), random.pick({1, 5, 37}),
                         random.pick({1, 3, 16, 127, 130})};
    std::vector<TwinInput> inputs;
    for (int index = 0; index < 3; ++index) {
      Shape own(shape.begin() + random.pick({0, 0, 2}), shape.end());
      for (int64_t& size : own) size = random.coin() ? size : 1;
      const Tensor values = random.with_special_values(random.floats(own, -2, 2), 20);
      inputs.emplace_back(
          random.integer(0, 3) > 0
              ? values
              : random.floats(own, -2, 2).converted(ElementType::int8).converted(ElementType::boolean));
    }
    EXPECT_TRUE(matches_twin("elementwise", ops::fused_elementwise, inputs, random_program(random), {}));
  }
}

}  // namespace
}  // namespace graphmill
