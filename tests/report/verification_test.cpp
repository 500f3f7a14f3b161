#include "report/verification.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <numeric>

#include "base/files/files.h"
#include "ops/elementwise/activation.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/fused.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/convolution.h"

namespace graphmill {
namespace {

using Cause = Verification::Cause;
using Names = std::vector<std::string>;

bool turn_into_sum(Node& node, Rewriter& rewriter) {
  if (!node.is(ops::sub)) return false;
  rewriter.replace(node, rewriter.add(ops::add, {&node.input(0), &node.input(1)}));
  return true;
}

bool drop_cosine(Node& node, Rewriter& rewriter) {
  if (!node.is(ops::cos)) return false;
  rewriter.replace(node, node.input(0));
  return true;
}

// Only a fused convolution has one, so fetching the value before the activation would hide this fault.
bool drop_activation(Node& node, Rewriter& rewriter) {
  if (!node.is(ops::fused_conv) || node.sources.front() != "second") return false;
  rewriter.replace(node, rewriter.add(ops::conv, node.inputs(), node.attributes<FusedConvAttributes>().conv));
  return true;
}

const Pass wrong_sign{.name = "wrong-sign", .rewrite = turn_into_sum};
const Pass no_cosine{.name = "no-cosine", .rewrite = drop_cosine};
const Pass no_activation{.name = "no-activation", .rewrite = drop_activation};

// Takes one op, with a kernel that goes wrong in some way.
class PlantedEngine final : public Engine {
 public:
  using Run = void (*)(KernelContext&);

  PlantedEngine(const Op& op, Run run, InputSet in_place = 0) : op_(op), run_(run), in_place_(in_place) {}

  std::string_view name() const override { return "planted"; }
  std::vector<std::string_view> optional_families() const override { return {"planted-kernel"}; }
  void offer(const Node& node, std::vector<Offer>& offers) const override {
    if (!node.is(op_)) return;
    offers.push_back({.family = "planted-kernel",
                      .cost = 0.001,
                      .in_place_inputs = in_place_,
                      .build = [run = run_](Packer&) { return std::make_unique<PlantedKernel>(run); }});
  }

 private:
  class PlantedKernel final : public Kernel {
   public:
    explicit PlantedKernel(Run run) : run_(run) {}
    void run(KernelContext& context) const override { run_(context); }

   private:
    Run run_;
  };

  const Op& op_;
  Run run_;
  InputSet in_place_;
};

void atan_with_wrong_tail(KernelContext& context) {
  ops::atan.kernel(context);
  context.output().as<float>()[context.output().size() - 1] += 0.25F;
}

// One family, which is wrong only where it uses an extension of the processor.
class ExtendedEngine final : public Engine {
 public:
  std::string_view name() const override { return "planted"; }
  std::vector<std::string_view> optional_families() const override {
    return {"planted-kernel", "planted-extension"};
  }
  void offer(const Node& node, std::vector<Offer>& offers) const override {
    if (!node.is(ops::atan)) return;
    PlantedEngine(ops::atan, ops::atan.kernel).offer(node, offers);
    PlantedEngine(ops::atan, atan_with_wrong_tail).offer(node, offers);
    offers.back().extension = "planted-extension";
    offers.back().cost /= 2;
  }
};

PipelineOptions with_kernel(PlantedEngine::Run run, InputSet in_place = 0) {
  return {.extra_engines = {std::make_shared<PlantedEngine>(ops::atan, run, in_place)}};
}

// An extra pass runs late, and would find its nodes inside fused regions.
PipelineOptions with_pass(const Pass& pass) {
  return {.disabled = {"fuse-elementwise"}, .extra_passes = {&pass}};
}

Verification verify_text(const std::string& nodes, const PipelineOptions& pipeline,
                         const ImportRequest& request = {}) {
  const std::string path =
      testing::TempDir() + testing::UnitTest::GetInstance()->current_test_info()->name() + ".gmir";
  write_file(path, "gmir 1\n" + nodes);
  const auto ramps = [](const Program& program) {
    NamedTensors feeds;
    for (const Port& input : program.inputs) {
      const Shape shape = *program.slots[input.slot].type.constant_shape();
      std::vector<double> values(element_count(shape));
      std::iota(values.begin(), values.end(), -3.3);
      feeds.emplace_back(input.name, Tensor::from_doubles(ElementType::float32, shape, values));
    }
    return feeds;
  };
  Verification result = verify_model(path, request, {.pipeline = pipeline, .feeds_for = ramps});
  std::filesystem::remove(path);
  return result;
}

constexpr const char* chain = R"(
%x = Input() {type=float32[8]}
%a = Sin(%x) from("sine")
%b = Sub(%a, %x) from("subtract")
%c = Atan(%b) from("arc")
%d = Cos(%c) from("cosine")
%e = Asinh(%d) from("area")
Output(%e) {name="y"}
)";

void expect_culprit(const Verification& result, const std::string& name, bool is_pass,
                    const std::string& node) {
  EXPECT_EQ(result.cause, Cause::culprits);
  EXPECT_EQ(result.flags(), "--disable " + name);
  ASSERT_EQ(result.culprits.size(), 1);
  EXPECT_EQ(result.culprits[0].is_pass, is_pass);
  ASSERT_FALSE(result.culprits[0].nodes.empty());
  EXPECT_EQ(result.culprits[0].nodes.front(), node);
}

TEST(Verification, ASoundModelAgrees) {
  EXPECT_TRUE(verify_text(chain, {}).agrees());
}

TEST(Verification, NamesAWrongPassWithItsNode) {
  const Verification result = verify_text(chain, with_pass(wrong_sign));
  expect_culprit(result, "wrong-sign", true, "subtract");
  EXPECT_NE(describe_verification(result).find("the pass wrong-sign, at node 'subtract'"), std::string::npos);
  EXPECT_TRUE(
      verify_text(chain, {.disabled = {"fuse-elementwise", "wrong-sign"}, .extra_passes = {&wrong_sign}})
          .agrees());
}

TEST(Verification, NamesTheNodeThatAPassDropped) {
  expect_culprit(verify_text(chain, with_pass(no_cosine)), "no-cosine", true, "cosine");
}

TEST(Verification, NamesAWrongKernelWithItsNode) {
  const Verification result = verify_text(chain, with_kernel(atan_with_wrong_tail));
  expect_culprit(result, "planted-kernel", false, "arc");
  EXPECT_FALSE(result.needs_buffer_reuse);
  EXPECT_NE(result.first_difference()->worst.find("at [7]"), std::string::npos);
}

TEST(Verification, NamesSeveralCulprits) {
  PipelineOptions pipeline = with_kernel(atan_with_wrong_tail);
  pipeline.disabled = with_pass(wrong_sign).disabled;
  pipeline.extra_passes = {&wrong_sign};
  const Verification result = verify_text(chain, pipeline);
  ASSERT_EQ(result.flags(), "--disable wrong-sign --disable planted-kernel");
  EXPECT_EQ(result.culprits[0].nodes, Names{"subtract"});
  EXPECT_EQ(result.culprits[1].nodes, Names{"arc"});
}

TEST(Verification, NamesAKernelThatFails) {
  const Verification result =
      verify_text(chain, with_kernel([](KernelContext&) { fail(ErrorKind::internal, "planted failure"); }));
  expect_culprit(result, "planted-kernel", false, "arc");
  EXPECT_NE(result.failure.find("planted failure"), std::string::npos);
}

TEST(Verification, NamesAKernelThatGivesNan) {
  const auto spoil = [](KernelContext& context) {
    ops::atan.kernel(context);
    *context.output().as<float>() = std::numeric_limits<float>::quiet_NaN();
  };
  expect_culprit(verify_text(chain, with_kernel(spoil)), "planted-kernel", false, "arc");
}

TEST(Verification, TellsOfAFaultThatNeedsBufferReuse) {
  const auto clear_first = [](KernelContext& context) {
    std::fill_n(context.output().as<float>(), context.output().size(), 0.0F);
    ops::atan.kernel(context);
  };
  const Verification result = verify_text(chain, with_kernel(clear_first, input_bit(0)));
  expect_culprit(result, "planted-kernel", false, "arc");
  EXPECT_TRUE(result.needs_buffer_reuse);
}

TEST(Verification, FindsAFusedStepInAnotherLayout) {
  const Verification result = verify_text(R"(
%x = Input() {type=float32[1, 2, 3, 3]}
%w = Constant() {value=float32[2, 2, 1, 1]{1, -2, 0.5, 1}}
%a = Conv(%x, %w) from("first")
%b = Activate(%a) {activation=clip, beta=inf} from("first_relu")
%c = Conv(%b, %w) from("second")
%d = Activate(%c) {activation=clip, beta=inf} from("second_relu")
%e = Conv(%d, %w) from("third")
Output(%e) {name="y"}
)",
                                          {.extra_passes = {&no_activation}});
  expect_culprit(result, "no-activation", true, "second");
}

constexpr const char* loop = R"(
graph @more {
  %i = Input() {type=int32[]}
  %x = Input() {type=float32[8]}
  %n = Constant() {value=int32[]{3}}
  %more = Less(%i, %n)
  Output(%more)
}
graph @body {
  %i = Input() {type=int32[]}
  %x = Input() {type=float32[8]}
  %one = Constant() {value=int32[]{1}}
  %next = Add(%i, %one)
  %a = Sin(%x) from("sine")
  %d = Sub(%a, %x) from("subtract")
  %b = Atan(%d) from("arc")
  Output(%next)
  Output(%b)
}
%x = Input() {type=float32[8]}
%zero = Constant() {value=int32[]{0}}
%count, %y = While(%zero, %x) {graphs=[@more, @body]}
Output(%y) {name="y"}
)";

TEST(Verification, FindsAWrongKernelInALoop) {
  expect_culprit(verify_text(loop, with_kernel(atan_with_wrong_tail)), "planted-kernel", false, "arc");
}

TEST(Verification, FindsAWrongPassInALoop) {
  expect_culprit(verify_text(loop, with_pass(wrong_sign)), "wrong-sign", true, "subtract");
}

TEST(Verification, BlamesAFusedRegionOnItsPassAndNotOnAllElementwiseKernels) {
  const auto clear = [](KernelContext& context) {
    std::fill_n(context.output().as<float>(), context.output().size(), 0.0F);
  };
  const Verification result =
      verify_text(R"(
%x = Input() {type=float32[8]}
%a = Mul(%x, %x) from("square")
%b = Add(%a, %x) from("sum")
Output(%b) {name="y"}
)",
                  {.extra_engines = {std::make_shared<PlantedEngine>(ops::fused, clear)}});
  expect_culprit(result, "fuse-elementwise", true, "square");
}

TEST(Verification, NamesAnExtensionWithoutItsFamily) {
  const Verification result = verify_text(chain, {.extra_engines = {std::make_shared<ExtendedEngine>()}});
  expect_culprit(result, "planted-extension", false, "arc");
}

TEST(Verification, FollowsAFaultThroughAVariable) {
  const Verification result = verify_text(R"(
%x = Input() {type=float32[2]}
%a = Atan(%x) from("arc")
%stored = AssignVariable(%a) {name="v", type=float32[2]} from("store")
%v = ReadVariable() {name="v", type=float32[2]} after(%stored) from("read")
Output(%v) {name="y"}
)",
                                          with_kernel(atan_with_wrong_tail));
  EXPECT_EQ(result.first_difference()->name, "y");
  expect_culprit(result, "planted-kernel", false, "arc");
}

TEST(Verification, LooksPastAStepInWhichTheFaultIsSmall) {
  const Verification result = verify_text(R"(
%x = Input() {type=float32[8]}
%large = Constant() {value=float32[]{4096}}
%a = Atan(%x) from("arc")
%b = Add(%a, %large) from("raise")
%d = Sub(%b, %large) from("lower")
Output(%d) {name="y"}
Output(%b) {name="raised"}
)",
                                          with_kernel(atan_with_wrong_tail));
  expect_culprit(result, "planted-kernel", false, "arc");
}

TEST(Verification, SeesAWrongUpdateThatIsSmallBesideItsVariable) {
  const Verification result =
      verify_text(R"(
%x = Input() {type=float32[2]}
%start = Constant() {value=float32[2]{100, 200}}
%init = AssignVariable(%start) {name="v", type=float32[2]}
%v = ReadVariable() {name="v", type=float32[2]}
%gradient = Atan(%x) from("arc")
%rate = Constant() {value=float32[]{0.01}}
%change = Mul(%gradient, %rate)
%new = Add(%v, %change)
%step = AssignVariable(%new) {name="v", type=float32[2]}
)",
                  with_kernel(atan_with_wrong_tail), {.targets = {"step"}, .init_nodes = {"init"}});
  expect_culprit(result, "planted-kernel", false, "arc");
  EXPECT_EQ(result.first_difference()->name, "v");
}

}  // namespace
}  // namespace graphmill
