// The partition, and the passes that engines supply.
#include <gtest/gtest.h>

#include "ir/text.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/nn/convolution.h"
#include "ops/op_set.h"
#include "pipeline/pipeline.h"
#include "plan/planner.h"
#include "support/checked_run.h"

namespace graphmill {
namespace {

bool subtract_by_adding(Node& node, Rewriter& rewriter) {
  if (!node.is(ops::sub)) return false;
  rewriter.replace(node, rewriter.add(ops::add, {&node.input(0), &rewriter.add(ops::neg, {&node.input(1)})}));
  return true;
}

const Pass lower_sub = {.name = "lower-sub", .rewrite = subtract_by_adding};

// Runs some ops with their plain kernels, at no cost. It wants float32 Sub too, which its pass turns into
// Add.
class ToyDevice final : public Engine {
 public:
  explicit ToyDevice(std::vector<const Op*> ops) : ops_(std::move(ops)) {}

  std::string_view name() const override { return "toy"; }
  bool claims(const Node& node) const override {
    return node.is(ops::sub) && node.output().type().element == ElementType::float32;
  }
  std::vector<Stage> passes() const override { return {{&lower_sub}}; }

  void offer(const Node& node, std::vector<Offer>& offers) const override {
    if (std::ranges::count(ops_, &node.op()) == 0) return;
    make_reference_engine()->offer(node, offers);
    offers.back().cost = 0;
  }

 private:
  std::vector<const Op*> ops_;
};

PipelineOptions with_device(std::vector<const Op*> ops) {
  return {.verify = true, .extra_engines = {std::make_shared<ToyDevice>(std::move(ops))}};
}

Graph compiled(const std::string& text, const PipelineOptions& options, const CacheSizes& caches = {}) {
  Graph graph = parse_graph("gmir 1\n" + text, all_ops());
  Target target = options.target();
  target.caches = caches;
  run_pipeline(graph, target, options);
  return graph;
}

// Such as "Exp:vector Add:toy", for the nodes that work.
std::string steps_of(const Graph& graph) {
  std::string steps;
  for (const Node* node : graph.ordered_nodes()) {
    if (node->engine != "meta")
      steps += fmt::format("{}{}:{}", steps.empty() ? "" : " ", node->op().name, node->engine);
  }
  return steps;
}

const std::string convolution = R"(%x = Input() {type=float32[1, 2, 4, 4]}
%w = Constant() {value=float32[2, 2, 1, 1]{1, 2, 3, 4}}
%c = Conv(%x, %w)
%y = Activate(%c) {activation=tanh}
Output(%y) {name="y"})";

const std::string difference = R"(%x = Input() {type=float32[2]}
%a = Abs(%x)
%d = Sub(%x, %a)
%n = Cast(%d) {to=int32}
%s = Abs(%n)
%y = Sub(%n, %s)
Output(%y) {name="y"})";

TEST(EnginePasses, LayoutAndEpiloguesLeaveADevicesNodesAlone) {
  EXPECT_EQ(steps_of(compiled(convolution, {})), "Transpose:vector FusedConv:vector Transpose:vector");
  EXPECT_EQ(steps_of(compiled(convolution, with_device({&ops::conv}))), "Conv:toy Activate:vector");
}

TEST(EnginePasses, ARegionEndsAtADevicesNode) {
  const std::string text = R"(%x = Input() {type=float32[8]}
%a = Exp(%x)
%b = Mul(%a, %x)
%c = Add(%b, %x)
%d = Mul(%c, %c)
%y = Exp(%d)
Output(%y) {name="y"})";
  EXPECT_EQ(steps_of(compiled(text, {})), "Fused:vector");
  EXPECT_EQ(steps_of(compiled(text, with_device({&ops::add}))), "Fused:vector Add:toy Fused:vector");
}

TEST(EnginePasses, ADeviceKeepsItsHalves) {
  const std::string text = R"(%x = Input() {type=float16[8]}
%y = Add(%x, %x)
Output(%y) {name="y"})";
  EXPECT_EQ(steps_of(compiled(text, {})), "Fused:vector");
  EXPECT_EQ(steps_of(compiled(text, with_device({&ops::add}))), "Add:toy");
}

TEST(EnginePasses, ADevicesPassRewritesOnlyWhatItHasClaimed) {
  const PipelineOptions options = with_device({&ops::add, &ops::neg});
  Graph graph = compiled(difference, options);
  EXPECT_EQ(steps_of(graph), "Abs:vector Neg:toy Add:toy Fused:vector");
  const Program program = plan(std::move(graph), options.target(), true);
  const Tensor x = Tensor::from_doubles(ElementType::float32, {2}, std::vector<double>{-3, 5});
  EXPECT_EQ(print_tensor(checked_run(program, {x}).front()), "int32[2]{-12, 0}");
}

TEST(EnginePasses, ADevicesPassCanBeDisabledByName) {
  PipelineOptions options = with_device({&ops::add, &ops::neg});
  EXPECT_EQ(std::ranges::count(optional_passes(options), &lower_sub), 1);
  options.disabled = {"lower-sub"};
  EXPECT_TRUE(steps_of(compiled(difference, options)).starts_with("Abs:vector Sub:vector"));
}

TEST(EnginePasses, WhatIsChainedDependsOnTheTargetsCache) {
  // The image between the layers has 256 KiB.
  const std::string text = R"(%x = Input() {type=float32[1, 256, 256, 1]}
%w = Constant() {value=float32[1, 1, 1, 1]{2}}
%a = Conv(%x, %w) {channels_last=true}
%y = Conv(%a, %w) {channels_last=true}
Output(%y) {name="y"})";
  EXPECT_EQ(steps_of(compiled(text, {}, {.second_level = 1 << 20})), "Conv:vector Conv:vector");
  EXPECT_EQ(steps_of(compiled(text, {}, {.second_level = 1 << 18})), "ConvChain:vector");
}

}  // namespace
}  // namespace graphmill
