// The arena, the planner's choice of buffers, and the checker.
#include <gtest/gtest.h>

#include <random>

#include "base/pages.h"
#include "plan/sharing_packer.h"
#include "support/checked_run.h"
#include "support/compile_text.h"
#include "support/error_of.h"

namespace graphmill {
namespace {

void expect_live_blocks_apart(const std::vector<Block>& blocks, size_t arena_bytes) {
  for (size_t index = 0; index < blocks.size(); ++index) {
    const Block& block = blocks[index];
    ASSERT_LE(block.offset + block.bytes, arena_bytes);
    ASSERT_EQ(block.offset % buffer_alignment, 0);
    for (const Block& other : std::span(blocks).first(index)) {
      const bool coexist = block.first_step <= other.last_step && other.first_step <= block.last_step;
      const bool overlap = std::max(block.offset, other.offset) <
                           std::min(block.offset + block.bytes, other.offset + other.bytes);
      ASSERT_FALSE(coexist && overlap);
    }
  }
}

TEST(Arena, KeepsBlocksThatLiveTogetherApart) {
  std::mt19937 random(2);
  for (int round = 0; round < 100; ++round) {
    // The first round is wide enough that some blocks get room of their own.
    std::vector<Block> blocks(round == 0 ? 1500 : random() % 60);
    for (Block& block : blocks) {
      const int first = static_cast<int>(random() % 30);
      block = {random() % 5000, first, first + static_cast<int>(random() % 16)};
    }
    const ArenaSizes sizes = lay_out(blocks, true);
    expect_live_blocks_apart(blocks, sizes.arena_bytes);
    EXPECT_LE(sizes.peak_live_bytes, sizes.arena_bytes);
    EXPECT_LE(sizes.arena_bytes, sizes.unshared_bytes);
  }
}

TEST(Arena, AChainNeedsRoomForTwoLinks) {
  std::vector<Block> blocks = {{640, 0, 1}, {640, 1, 2}, {640, 2, 3}, {640, 3, 4}};
  EXPECT_EQ(lay_out(blocks, true).arena_bytes, 1280);
  EXPECT_EQ(lay_out(blocks, false).arena_bytes, 2560);
}

const char* const diamond = R"(%x = Input() {type=float32[4, 4]}
%a = Exp(%x)
%b = MatMul(%a, %x)
%c = MatMul(%a, %b)
%d = MatMul(%c, %x)
Output(%d) {name="y"})";

std::vector<Tensor> square_feed() {
  return {Tensor::from_doubles(ElementType::float32, {4, 4}, std::vector<double>(16, 0.5))};
}

int slot_named(const Program& program, std::string_view name) {
  return static_cast<int>(std::ranges::find(program.slots, name, &Slot::name) - program.slots.begin());
}

int buffer_of(const Program& program, std::string_view name) {
  return program.slots.at(slot_named(program, name)).buffer;
}

TEST(Planner, ViewsAndInPlaceStepsShareTheResultsBuffer) {
  const Program program = compile_text(R"(%x = Input() {type=float32[4, 4]}
%a = Exp(%x)
%v = TransShape(%a) {shape=[16]}
%b = Neg(%v)
Output(%b) {name="y"})");
  EXPECT_EQ(buffer_of(program, "a"), buffer_of(program, "b"));
  EXPECT_EQ(program.buffers[buffer_of(program, "a")].storage, Storage::result);
  EXPECT_EQ(program.steps[1].kernel, nullptr);
  EXPECT_FLOAT_EQ(checked_run(program, square_feed())[0].double_at(15), -1.6487213);
}

TEST(Planner, TurnsDownAnUnsafeMark) {
  Graph graph = parse_graph(R"(gmir 1
%x = Input() {type=float32[4, 4]}
%a = Neg(%x) in_place(0)
%b = Abs(%a) in_place(0)
%c = MatMul(%b, %x) in_place(0)
%d = Mul(%a, %c)
Output(%d) {name="y"})",
                            all_ops());
  const Program program = plan(std::move(graph), Target(), true);
  for (const Step& step : program.steps) EXPECT_FALSE(step.in_place_input) << step.description;
  EXPECT_EQ(checked_run(program, square_feed())[0].double_at(0), -0.5);
}

TEST(Planner, KeepsNoSecondCopyOfPackedWeights) {
  const Program program = compile_text(R"(%x = Input() {type=float32[n, 2]}
%w = Constant() {value=float32[2, 2]{1, 2, 3, 4}}
%y = MatMul(%x, %w)
Output(%y) {name="y"})");
  for (const Slot& slot : program.slots) EXPECT_EQ(slot.constant.data, nullptr) << slot.name;
}

TEST(SharingPacker, StoresEqualWeightsOnce) {
  for (const size_t bytes : {size_t{100}, huge_page_bytes + 100}) {
    SharingPacker packer;
    const auto pack = [&](size_t size, char last) {
      return packer.pack(size, [&](void* memory) { static_cast<char*>(memory)[bytes - 1] = last; });
    };
    const std::shared_ptr<void> first = pack(bytes, 1);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(first.get()) % buffer_alignment, 0);
    EXPECT_NE(pack(bytes, 2), first);
    EXPECT_NE(pack(bytes + 1, 1), first);
    EXPECT_EQ(pack(bytes, 1), first);
  }
}

TEST(Planner, ComputesAnAssignedValueInItsVariableOnlyWhereNothingElseNeedsIt) {
  const std::string update = R"(%x = Input() {type=float32[4, 4]}
%start = AssignVariable(%x) {name="v", type=float32[4, 4]}
%old = ReadVariable() {name="v", type=float32[4, 4]} after(%start)
%sum = Add(%old, %x)
%set = AssignVariable(%sum) {name="v", type=float32[4, 4]} after(%old)
%new = ReadVariable() {name="v", type=float32[4, 4]} after(%set)
Output(%new) {name="new"}
Output(%old) {name="old"}
)";
  for (const bool sum_is_fetched : {false, true}) {
    const Program program = compile_text(update + (sum_is_fetched ? R"(Output(%sum) {name="sum"})" : ""));
    EXPECT_EQ(program.steps[2].assigned_variable.has_value(), !sum_is_fetched);
    const std::vector<Tensor> results = checked_run(program, square_feed());
    EXPECT_EQ(results[0].double_at(15), 1);
    EXPECT_EQ(results[1].double_at(15), 0.5);
  }
}

const char* const descent = R"(%x = Input() {type=float32[4, 4]}
%start = AssignVariable(%x) {name="v", type=float32[4, 4]}
%old = ReadVariable() {name="v", type=float32[4, 4]} after(%start)
%new = Sub(%old, %x)
%set = AssignVariable(%new) {name="v", type=float32[4, 4]} after(%old)
%y = MatMul(%old, %x)
Output(%y) {name="y"}
)";

TEST(Planner, ReadsAVariableWhereItLiesUnlessTheValueOutlastsItsUpdate) {
  const std::string late_use = R"(%after = ReadVariable() {name="v", type=float32[4, 4]} after(%set)
%change = Sub(%old, %after)
Output(%change) {name="change"})";
  for (const std::string& more : {std::string(), late_use, std::string(R"(Output(%old) {name="old"})")}) {
    const Program program = compile_text(descent + more);
    EXPECT_EQ(program.buffers[buffer_of(program, "old")].storage == Storage::variable, more.empty());
    const std::vector<Tensor> results = checked_run(program, square_feed());
    EXPECT_EQ(results.back().double_at(0), more.empty() ? 1 : 0.5);
  }
}

// Spoils the plan of a graph, and returns what the checker says.
template <typename Spoiler>
std::string verdict_on(const Spoiler& spoil, const std::string& text = diamond) {
  Program program = compile_text(text);
  Executor executor(program, 1);
  State state;
  executor.bind(state, square_feed());
  BoundLayout layout = executor.memory_layouts().at(&program);
  spoil(program, layout.blocks);
  return error_of([&] { check_plan(program, layout.shapes, layout); });
}

TEST(Checker, AcceptsThePlannersWorkAndCatchesEachKindOfFault) {
  using Blocks = std::vector<Block>;
  EXPECT_EQ(verdict_on([](Program&, Blocks&) {}), "no error");
  EXPECT_EQ(verdict_on([](Program& program, Blocks& blocks) {
              blocks[buffer_of(program, "b")] = blocks[buffer_of(program, "a")];
            }),
            "unsafe memory plan: node 'b' (MatMul): overwrites 'a', which is still needed");
  EXPECT_EQ(verdict_on([](Program& program, Blocks&) {
              program.slots[slot_named(program, "c")].buffer = buffer_of(program, "b");
            }),
            "unsafe memory plan: node 'c' (MatMul): overwrites 'b', which is still needed");
  EXPECT_EQ(verdict_on([](Program& program, Blocks& blocks) {
              blocks[program.buffers.size() + 3] = blocks[buffer_of(program, "c")];
            }),
            "unsafe memory plan: node 'd' (MatMul): overwrites 'c', which is still needed");
  EXPECT_EQ(verdict_on([](Program& program, Blocks&) {
              program.slots[slot_named(program, "a")].buffer = buffer_of(program, "x");
            }),
            "unsafe memory plan: node 'a' (Exp): writes to a feed or a constant");
  EXPECT_EQ(
      verdict_on([](Program& program, Blocks& blocks) { blocks[buffer_of(program, "a")].offset = 1 << 30; }),
      "unsafe memory plan: node 'a' (Exp): writes beyond the arena");
}

TEST(Checker, CatchesAReadThatAnUpdateSpoils) {
  const auto show_variable = [](Program& program, std::vector<Block>&) {
    program.buffers[buffer_of(program, "old")].storage = Storage::variable;
  };
  EXPECT_EQ(verdict_on(show_variable, descent + std::string(R"(Output(%old) {name="old"})")),
            "unsafe memory plan: node 'new' (Sub): changes the variable under 'old', which is still needed");
}

TEST(Checker, CatchesStreamsThatRace) {
  const std::string fork = R"(%x = Input() {type=float32[4, 4]}
%a = Exp(%x)
%b = MatMul(%a, %x)
%c = Neg(%x) stream("side")
%d = MatMul(%b, %c)
Output(%d) {name="y"})";
  using Blocks = std::vector<Block>;
  EXPECT_EQ(verdict_on([](Program&, Blocks&) {}, fork), "no error");
  EXPECT_EQ(verdict_on([](Program& program, Blocks&) { program.steps.back().waits.clear(); }, fork),
            "unsafe memory plan: node 'd' (MatMul): races with node 'c' (Neg)");
  EXPECT_EQ(
      verdict_on([](Program& program,
                    Blocks& blocks) { blocks[buffer_of(program, "c")] = blocks[buffer_of(program, "a")]; },
                 fork),
      "unsafe memory plan: node 'c' (Neg): races with node 'a' (Exp)");
}

}  // namespace
}  // namespace graphmill
