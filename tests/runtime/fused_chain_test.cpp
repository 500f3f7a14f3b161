// Chains of elementwise ops, from the text to the result.
#include "support/checked_run.h"
#include "support/compile_text.h"

namespace graphmill {
namespace {

TEST(FusedChain, IsOneStepWithTheBitsOfTheSeparateOnes) {
  std::string text = "%v0 = Input() {type=float32[2500]}\n%c = Constant() {value=float32[]{0.3}}\n";
  const std::array<std::string_view, 6> links = {"Mul(%v{}, %c)", "Add(%v{}, %v0)", "Erf(%v{})",
                                                 "Exp(%v{})",     "Div(%c, %v{})",  "Softplus(%v{})"};
  constexpr int length = 600;
  for (int link = 0; link < length; ++link)
    text += fmt::format("%v{} = {}\n", link + 1, fmt::format(fmt::runtime(links[link % links.size()]), link));
  text += fmt::format("Output(%v{}) {{name=\"y\"}}", length);
  std::vector<double> values(2500);
  for (size_t index = 0; index < values.size(); ++index)
    values[index] = (static_cast<double>(index) / 999) - 1;
  const std::vector<Tensor> feeds = {Tensor::from_doubles(ElementType::float32, {2500}, values)};

  const Program fused = compile_text(text);
  const Program separate = plan(parse_graph("gmir 1\n" + text, all_ops()), Target(), true);
  EXPECT_EQ(fused.steps.size(), 1);
  EXPECT_EQ(separate.steps.size(), length);
  EXPECT_TRUE(identical(checked_run(fused, feeds)[0], checked_run(separate, feeds)[0]));
}

}  // namespace
}  // namespace graphmill
