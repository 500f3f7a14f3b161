// Buffers that lie in others, and so spare Concat, Split and Slice their copies.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include "plan/planned_text.h"
#include "support/error_of.h"

namespace graphmill {
namespace {

const std::string joined = R"(%x = Input() {type=float32[n, 3, 4]}
%a = Neg(%x)
%b = Abs(%x)
%whole = Concat(%a, %b) {axis=1}
)";

TEST(Nesting, AConcatIsSkippedForTheBindingsWhosePartsAreDense) {
  PlannedText text(joined + "Output(%whole)");
  for (const int64_t batch : {1, 2, 1, 0}) {
    text.check({{batch, 3, 4}});
    text.check({{batch, 3, 4}});
    EXPECT_EQ(text.duty_of("whole") == Duty::none, batch == 1);
  }
}

TEST(Nesting, OnlyFeedsAndRepeatedPartsAreCopied) {
  PlannedText text(
      joined + "%more = Concat(%x, %whole, %a, %whole) {axis=1}\n%y = Neg(%more) in_place(0)\nOutput(%y)");
  text.check({{1, 3, 4}});
  EXPECT_EQ(text.duty_of("whole"), Duty::none);
  EXPECT_TRUE(text.is_part("whole"));
  EXPECT_EQ(text.duty_of("more"), Duty::every_run);
}

TEST(Nesting, APartThatOutlivesATakeOverOfItsWholeIsCopied) {
  PlannedText text(joined +
                   "%y = Neg(%whole) in_place(0)\n%z = Abs(%a)\nOutput(%y)\nOutput(%z) {name=\"z\"}");
  text.check({{1, 3, 4}});
  EXPECT_FALSE(text.is_part("a"));
  EXPECT_TRUE(text.is_part("b"));
}

TEST(Nesting, TheOutputsOfASplitAreViewsThatMayBeTakenOver) {
  PlannedText text(R"(%x = Input() {type=float32[1, 8]}
%gates = Neg(%x)
%a, %b = Split(%gates) {axis=1, parts=2}
%c = Abs(%a) in_place(0)
%d = Neg(%b) in_place(0)
%y = Mul(%c, %d)
Output(%y))");
  text.check({{1, 8}});
  EXPECT_EQ(text.duty_of("a"), Duty::none);
}

TEST(Nesting, AViewOfAFeedIsNeverWritten) {
  PlannedText text(R"(%x = Input() {type=float32[3, 4]}
%one = Constant() {value=int64[1]{1}}
%two = Constant() {value=int64[1]{2}}
%last = Constant() {value=int64[]{-1}}
%read = Gather(%x, %last)
%written = Slice(%x, %one, %two)
%c = Abs(%written) in_place(0)
%y = Mul(%c, %read)
Output(%y))");
  text.check({{3, 4}});
  text.check({{3, 4}});
  EXPECT_EQ(text.duty_of("read"), Duty::none);
  EXPECT_FALSE(text.is_part("written"));
}

TEST(Nesting, ASmallViewDoesNotHoldOnToALargeBuffer) {
  PlannedText text(R"(%x = Input() {type=float32[1024, 1024]}
%first = Constant() {value=int64[]{0}}
%large = Neg(%x)
%row = Gather(%large, %first)
%a = Abs(%x)
%b = Neg(%a)
%y = Add(%row, %b)
Output(%y))");
  text.check({{1024, 1024}});
  EXPECT_FALSE(text.is_part("row"));
}

const std::string columns = R"(%x = Input() {type=float32[n, 5]}
%w = Input() {type=float32[5, 19]}
%v = Input() {type=float32[5, 3]}
%a = Dense(%x, %w)
%b = Dense(%x, %v)
%c = Neg(%x)
%whole = Concat(%a, %c, %b) {axis=1}
%y = Abs(%whole)
Output(%y)
)";

TEST(Nesting, MatmulsWriteTheirColumnsOfAConcat) {
  PlannedText text(columns, 2);
  for (const int64_t rows : {2, 7, 300}) {
    text.check({{rows, 5}, {5, 19}, {5, 3}});
    EXPECT_TRUE(text.is_part("a") && text.is_part("b"));
    EXPECT_FALSE(text.is_part("c"));
  }
}

TEST(Nesting, ColumnsThatAnotherStepReadsStayDense) {
  PlannedText text(columns + "%z = Neg(%a)\nOutput(%z) {name=\"z\"}");
  text.check({{7, 5}, {5, 19}, {5, 3}});
  EXPECT_FALSE(text.is_part("a"));
}

std::string constant_of(std::string_view name, const Shape& shape) {
  std::vector<int64_t> values(element_count(shape));
  for (size_t index = 0; index < values.size(); ++index)
    values[index] = static_cast<int64_t>(index * 7 % 5) - 2;
  return fmt::format("%{} = Constant() {{value=float32{}{{{}}}}}\n", name, to_string(shape),
                     fmt::join(values, ", "));
}

TEST(Nesting, EachMethodOfConvolutionWritesItsChannelsOfAConcat) {
  struct Layer {
    Shape image;
    Shape weights;
    std::string attributes;
  };
  const std::vector<Layer> layers = {
      {{2, 9, 11, 5}, {19, 5, 1, 1}},
      {{1, 9, 11, 3}, {32, 3, 3, 3}, ", strides=[2, 2]"},
      {{1, 26, 27, 32}, {35, 32, 3, 3}, ", pads=[1, 1, 1, 1]"},
      {{1, 30, 30, 32}, {32, 32, 3, 3}, ", pads=[2, 2, 2, 2], dilations=[2, 2]"},
      {{1, 12, 12, 64}, {16, 64, 3, 3}, ", pads=[9, 9, 9, 9], dilations=[9, 9]"},
      {{1, 20, 20, 32}, {1, 32, 5, 5}, ", pads=[2, 2, 2, 2]"},
      {{1, 20, 20, 32}, {3, 32, 3, 3}},
      {{2, 14, 15, 16}, {16, 1, 3, 3}, ", pads=[1, 1, 1, 1], groups=16"},
      {{1, 14, 40, 4}, {4, 1, 7, 7}, ", groups=4"},
      {{1, 14, 15, 6}, {12, 1, 3, 3}, ", groups=6"},
      {{1, 14, 15, 32}, {32, 4, 3, 3}, ", groups=8"},
      {{1, 14, 15, 32}, {32, 16, 3, 3}, ", groups=2"},
      {{1, 200, 48}, {48, 48, 7}, ", pads=[3, 3]"},
      {{1, 6, 7, 8, 16}, {16, 16, 3, 1, 1}}};
  for (const Layer& layer : layers) {
    SCOPED_TRACE(to_string(layer.weights) + layer.attributes);
    PlannedText text(constant_of("w", layer.weights) + constant_of("bias", {layer.weights[0]}) +
                         fmt::format(R"(%x = Input() {{type=float32{0}}}
%negated = Neg(%x)
%a = FusedConv(%x, %w, %bias) {{channels_last=true, activation=sigmoid{1}}}
%b = Conv(%negated, %w) {{channels_last=true{1}}}
%whole = Concat(%b, %a) {{axis=-1}}
Output(%whole))",
                                     to_string(layer.image), layer.attributes),
                     2);
    text.check({layer.image});
    EXPECT_EQ(text.duty_of("whole"), Duty::none);
  }
}

TEST(Nesting, AChainOfConvolutionsWritesItsChannelsOfAConcat) {
  const Shape image = {1, 160, 160, 8};
  const std::string nodes = constant_of("w", {40, 8, 3, 3}) + constant_of("v", {24, 40, 1, 1}) +
                            R"(%x = Input() {type=float32[1, 160, 160, 8]}
%wide = Conv(%x, %w) {channels_last=true, pads=[1, 1, 1, 1]}
%narrow = Conv(%wide, %v) {channels_last=true}
Output(%narrow) {name="narrow"}
)";
  std::string concat = nodes;
  concat.replace(concat.find("Output"), std::string::npos,
                 "%whole = Concat(%x, %narrow) {axis=3}\nOutput(%whole)");
  const std::vector<Tensor> feeds = PlannedText(nodes).feeds_of({image});
  const Tensor narrow = checked_run(compile_text(nodes), feeds)[0];
  const Tensor whole = checked_run(compile_text(concat), feeds)[0];
  for (int64_t pixel = 0; pixel < image[1] * image[2]; ++pixel) {
    const float* row = whole.as<float>() + (pixel * 32);
    ASSERT_TRUE(std::equal(row, row + 8, feeds[0].as<float>() + (pixel * 8)));
    ASSERT_TRUE(std::equal(row + 8, row + 32, narrow.as<float>() + (pixel * 24)));
  }
}

TEST(Checker, CatchesPartsInTheWrongPlace) {
  PlannedText text(joined + "%y = Neg(%whole)\nOutput(%y)");
  text.check({{1, 3, 4}});
  const auto verdict = [&](const auto& spoil) {
    BoundLayout layout = text.layout();
    spoil(layout.blocks[text.buffer_of("a")], layout.blocks[text.buffer_of("b")]);
    return error_of([&] { check_plan(text.program, layout.shapes, layout); });
  };
  EXPECT_EQ(verdict([](Block& a, Block& b) { std::swap(a.offset, b.offset); }),
            "unsafe memory plan: node 'whole' (Concat): is skipped, but has to fill 'whole'");
  EXPECT_EQ(verdict([](Block&, Block& b) { b.offset -= 4; }),
            "unsafe memory plan: node 'b' (Abs): overwrites 'a', which is still needed");
  EXPECT_EQ(verdict([](Block&, Block& b) { b.offset += 4; }),
            "unsafe memory plan: node 'b' (Abs): 'b' lies beyond its host");
  EXPECT_EQ(verdict([](Block& a, Block&) { a.row_stride = 8; }),
            "unsafe memory plan: node 'a' (Neg): takes 'a' for dense, but it has gaps");
}

// Joins, cuts and takes over values of the shape [rows, n], some of which depend only on n.
std::string random_cuts(std::mt19937& random) {
  std::string text = "%v0 = Input() {type=float32[4, n]}\n";
  std::vector<int64_t> rows = {4};
  const auto pick = [&] { return rows.size() - 1 - (random() % std::min<size_t>(rows.size(), 4)); };
  for (int node = 0; node < 14; ++node) {
    const size_t next = rows.size();
    const size_t first = pick();
    const size_t second = pick();
    const int64_t count = rows[first];
    switch (random() % 7) {
      case 0:
        text += fmt::format("%v{} = Concat(%v{}, %v{})", next, first, second);
        rows.push_back(count + rows[second]);
        break;
      case 1:
        text += fmt::format("%v{}, %v{} = Split(%v{}) {{parts=2}}", next, next + 1, first);
        rows.insert(rows.end(), {(count + 1) / 2, count / 2});
        break;
      case 2: {
        const int64_t start = static_cast<int64_t>(random() % (count + 1)) / 2;
        const int64_t end = std::min(count, start + 2);
        text += fmt::format(
            "%s{0} = Constant() {{value=int64[1]{{{2}}}}}\n%e{0} = Constant() {{value=int64[1]{{{3}}}}}\n"
            "%v{0} = Slice(%v{1}, %s{0}, %e{0})",
            next, first, start, end);
        rows.push_back(end - start);
        break;
      }
      case 3:
        text += fmt::format(
            "%c{0} = Constant() {{value=float32[2, 1]{{{0}, 0.5}}}}\n"
            "%s{0} = ShapeValue() {{element=int64, shape=[2], contents=[2, n]}}\n%v{0} = Expand(%c{0}, "
            "%s{0})",
            next);
        rows.push_back(2);
        break;
      default:
        text += count == rows[second] && first != second
                    ? fmt::format("%v{} = Sub(%v{}, %v{}) in_place(0)", next, first, second)
                    : fmt::format("%v{} = Neg(%v{}) in_place(0)", next, first);
        rows.push_back(count);
    }
    text += random() % 8 == 0 ? " stream(\"side\")\n" : "\n";
  }
  text += fmt::format("%y = Concat(%v{}, %v{}, %v{})\nOutput(%y)\n", pick(), pick(), random() % rows.size());
  return text + fmt::format("%z = Abs(%v{})\nOutput(%z) {{name=\"z\"}}\nOutput(%v{}) {{name=\"v\"}}",
                            random() % rows.size(), pick());
}

TEST(Nesting, RandomJoinsCutsAndTakeOversKeepTheAnswer) {
  std::mt19937 random(3);
  std::map<Duty, int> duties;
  for (int round = 0; round < 600; ++round) {
    const std::string nodes = random_cuts(random);
    SCOPED_TRACE(nodes);
    PlannedText text(nodes, 1 + (round % 2));
    for (const int64_t size : {3, 3, 1, 1}) ASSERT_NO_FATAL_FAILURE(text.check({{4, size}}));
    for (const Duty duty : text.layout().duties) ++duties[duty];
  }
  EXPECT_GT(duties[Duty::none], 200);
  EXPECT_GT(duties[Duty::first_run], 200);
}

}  // namespace
}  // namespace graphmill
