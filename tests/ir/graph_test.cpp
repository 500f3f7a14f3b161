// The text form, the rewriter and the verifier.
#include <gtest/gtest.h>

#include "ir/rewriter.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "ops/custom.h"
#include "ops/elementwise/unary.h"
#include "ops/op_set.h"
#include "support/error_of.h"

namespace graphmill {
namespace {

Graph parse(const std::string& nodes) {
  return parse_graph("gmir 1\n" + nodes, all_ops());
}

Node& producer_of(const Graph& graph, std::string_view name) {
  for (Node* node : graph.ordered_nodes()) {
    if (node->output_count() > 0 && node->output().name == name) return *node;
  }
  fail(ErrorKind::internal, "no value {}", name);
}

TEST(Text, ReadsBackEverythingThatItWrites) {
  const std::string text = R"(gmir 1
%"a \"b\"\n" = Input() {type=float32["the batch", 2]}
%any = Input() {type=int8[*]}
%w = Constant() {value=float32[2]{1e-45, -inf}}
%sum = Add(%"a \"b\"\n", %w) : float32["the batch", 2] stream("side") from("one", "two")
%p, %q = Split(%sum) {axis=1, parts=2} : float32["the batch", 1], float32["the batch", 1] after(%w) target
Output(%q) {name="y"}
)";
  EXPECT_EQ(print_graph(parse_graph(text, all_ops())), text);
}

TEST(Text, KeepsEveryBitOfATensor) {
  for (const char* text :
       {"float64[3]{0.1, -0, 1.7976931348623157e+308}", "uint64[1]{18446744073709551615}",
        "int64[]{-9223372036854775808}", "bool[2, 1]{true, false}", "float16[1]{65504}", "int8[0, 3]{}"}) {
    EXPECT_EQ(print_tensor(parse_tensor(text)), text);
  }
  const Tensor large = Tensor::from_doubles(ElementType::float32, {100}, std::vector<double>(100, 0.3));
  EXPECT_TRUE(identical(parse_tensor(print_tensor(large)), large));
}

TEST(Text, AcceptsAByteOrderMarkAndCarriageReturns) {
  const Graph graph =
      parse_graph("\xEF\xBB\xBFgmir 1\r\n\r\n%x = Input() {type=bool[]} # why\r\n", all_ops());
  EXPECT_EQ(print_graph(graph), "gmir 1\n%x = Input() {type=bool[]}\n");
}

TEST(Text, ErrorsGiveTheLineAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"%y = Neg(%y)", "line 2: %y is not defined on an earlier line, and a graph may have no cycle"},
      {"%y = Nope()", "line 2: there is no op 'Nope'"},
      {"# why\r\n# and why\r%y = Nope()\r", "line 4: there is no op 'Nope'"},
      {"%y = Neg()", "line 2: input 0 is missing"},
      {"%y = Input() {kind=1}", "line 2: Input has no attribute 'kind'"},
      {"%y = Constant() {value=int8[1]{300}}", "line 2: 300 does not fit in int8"},
      {"%y = Constant() {value=int8[2]{3}}", "line 2: the shape [2] needs 2 elements, but there are 1"},
      {"%y = Input() {type=int8[2]} : int8[3]", "line 2: the type is written as int8[3], but is int8[2]"},
      {"%y = Input() {type=int8[2", "line 2: expected ']', but found the end of the line"},
  };
  for (const auto& test : cases) EXPECT_EQ(error_of([&] { parse(test.first); }), test.second);
  EXPECT_EQ(error_of([] { parse_graph("gmir 2", all_ops()); }),
            "line 1: the text has version 2, but this release reads version 1");
}

TEST(Rewriter, AFusedNodeInheritsFromAllTheNodesThatItReplaces) {
  Graph graph = parse(R"(%x = Input() {type=float32[2]}
%wait = Exp(%x)
%a = Neg(%x) after(%wait) from("first")
%b = Abs(%a) from("second")
Output(%b) {name="y"})");
  Rewriter rewriter(graph);
  rewriter.replace(producer_of(graph, "b"), rewriter.add(ops::abs, {&producer_of(graph, "x").output()}));
  EXPECT_EQ(print_graph(graph), R"(gmir 1
%x = Input() {type=float32[2]}
%wait = Exp(%x) : float32[2]
%b = Abs(%x) : float32[2] after(%wait) from("first", "second")
Output(%b) {name="y"}
)");
}

TEST(Rewriter, BypassingANodeKeepsTheOrderThatRanThroughIt) {
  Graph graph = parse(R"(%x = Input() {type=float32[2]}
%wait = Exp(%x)
%a = Identity(%x) after(%wait)
%b = Abs(%a)
%c = Neg(%x) after(%a)
Output(%b) {name="y"})");
  Rewriter rewriter(graph);
  rewriter.replace(producer_of(graph, "a"), producer_of(graph, "x").output());
  EXPECT_EQ(print_graph(graph), R"(gmir 1
%x = Input() {type=float32[2]}
%wait = Exp(%x) : float32[2]
%b = Abs(%x) : float32[2] after(%wait)
Output(%b) {name="y"}
%c = Neg(%x) : float32[2] after(%x, %wait)
)");
}

TEST(Text, PrintsAListsItemsAndNoDefaultAfterThem) {
  EXPECT_EQ(print_attributes(ops::custom, CustomAttributes{.keys = {"a", "b"}}),
            R"(keys=2, keys0="a", keys1="b")");
}

TEST(Verifier, FindsCyclesStaleTypesAndBadMarks) {
  const std::string text =
      "%x = Input() {type=float32[2]}\n%z = Input() {type=float32[3]}\n%a = Neg(%x)\n%b = Abs(%a)";
  Graph cyclic = parse(text);
  cyclic.add_control_edge(producer_of(cyclic, "b"), producer_of(cyclic, "a"));
  EXPECT_EQ(error_of([&] { verify(cyclic); }), "the graph has a cycle through node 'a' (Neg)");
  Graph stale = parse(text);
  stale.set_input(producer_of(stale, "b"), 0, &producer_of(stale, "z").output());
  EXPECT_EQ(error_of([&] { verify(stale); }),
            "node 'b' (Abs): output 0 is recorded as float32[2], but is float32[3]");
  EXPECT_EQ(error_of([&] { parse(text + " in_place(1)"); }),
            "node 'b' (Abs): is marked in place on an input that does not have its output's type");
}

}  // namespace
}  // namespace graphmill
