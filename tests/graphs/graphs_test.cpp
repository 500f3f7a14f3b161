// Runs the text tests that case_file.h describes.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "graphs/case_file.h"
#include "graphs/seeded.h"
#include "ir/text.h"
#include "ops/op_set.h"
#include "pipeline/pipeline.h"
#include "plan/planner.h"
#include "support/checked_run.h"

namespace graphmill {
namespace {

using Results = std::map<std::string, Tensor>;

std::vector<Tensor> feeds_for(const Graph& graph, const GraphCase& test) {
  std::map<std::string, Tensor> given;
  std::map<std::string, int64_t> sizes;
  for (const Node* input : graph.inputs()) {
    const Value& value = input->output();
    if (!test.feeds.contains(value.name)) continue;
    const Tensor& feed = given[value.name] = parse_tensor(with_seeded_tensors(test.feeds.at(value.name)));
    for (int axis = 0; value.type().has_rank(feed.rank()) && axis < feed.rank(); ++axis) {
      if (const auto symbol = value.type().dim(axis).symbol_name()) sizes[*symbol] = feed.shape[axis];
    }
  }
  EXPECT_EQ(given.size(), test.feeds.size()) << "a feed names no input";
  std::vector<Tensor> feeds;
  for (const Node* input : graph.inputs()) {
    const Value& value = input->output();
    Shape shape;
    for (const Dim& dim : value.type().shape.value_or(Dims{2, 3})) {
      const auto symbol = dim.symbol_name();
      shape.push_back(dim.is_constant()
                          ? dim.value()
                          : sizes.emplace(symbol.value_or("?"), 2 + (sizes.size() % 3)).first->second);
    }
    feeds.push_back(given.contains(value.name) ? given[value.name]
                                               : seeded_tensor(value.type().element, shape, feeds.size()));
  }
  return feeds;
}

Results run_text(const std::string& text, const GraphCase& test, bool reference) {
  Graph graph = parse_graph(text, all_ops());
  const std::vector<Tensor> feeds = feeds_for(graph, test);
  const Target target(reference);
  run_pipeline(graph, target, {.reference = reference, .verify = true});
  const Program program = plan(std::move(graph), target, !reference);
  const std::vector<Tensor> outputs = checked_run(program, feeds);
  Results results;
  for (size_t index = 0; index < outputs.size(); ++index)
    results[program.outputs[index].name] = outputs[index];
  return results;
}

void expect_close(const Tensor& found, const Tensor& wanted) {
  ASSERT_EQ(name_of(found.type), name_of(wanted.type));
  ASSERT_EQ(to_string(found.shape), to_string(wanted.shape));
  if (!is_float(wanted.type)) {
    EXPECT_EQ(print_tensor(found), print_tensor(wanted));
    return;
  }
  const double tolerance = size_of(wanted.type) == 2 ? 1e-2 : 1e-4;
  for (int64_t index = 0; index < wanted.size(); ++index) {
    const double left = found.double_at(index);
    const double right = wanted.double_at(index);
    const bool agree = std::isfinite(right) ? std::abs(left - right) <= tolerance * (0.1 + std::abs(right))
                                            : left == right || (std::isnan(left) && std::isnan(right));
    ASSERT_TRUE(agree) << "element " << index << " is " << left << ", not " << right;
  }
}

void expect_close(const Results& found, const Results& wanted, const std::string& what) {
  for (const auto& [name, tensor] : wanted) {
    SCOPED_TRACE(fmt::format("output '{}' {}", name, what));
    ASSERT_TRUE(found.contains(name));
    expect_close(found.at(name), tensor);
  }
}

void expect_text(const std::string& printed, const GraphCase& test) {
  size_t position = 0;
  for (const std::string& piece : test.expected) {
    position = printed.find(piece, position);
    ASSERT_NE(position, std::string::npos) << "missing or out of order: " << piece;
    position += piece.size();
  }
  for (const std::string& piece : test.unexpected)
    EXPECT_EQ(printed.find(piece), std::string::npos) << "unwanted: " << piece;
}

void check_case(const GraphCase& test) {
  const std::string text = with_seeded_tensors(test.text);
  Graph graph = parse_graph(text, all_ops());
  const std::string before = print_graph(graph);
  // What a case expects must not depend on the machine.
  Target target;
  target.caches = {};
  run_passes(graph, target, test.passes);
  const std::string after = print_graph(graph);
  SCOPED_TRACE("the graph is now\n" + print_graph(graph, {.elide_weights = true}));
  expect_text(after, test);
  EXPECT_TRUE(!test.is_unchanged || after == before) << "the graph has changed";
  EXPECT_EQ(print_graph(parse_graph(before, all_ops())), before) << "the text does not read back";

  const Results results = run_text(text, test, true);
  Results stated;
  for (const auto& [name, tensor] : test.values) stated[name] = parse_tensor(tensor);
  expect_close(results, stated, "against its stated value");
  if (after != before) expect_close(run_text(after, test, true), results, "after the passes");
  expect_close(run_text(text, test, false), results, "when optimised");
}

class GraphTest : public testing::Test {
 public:
  explicit GraphTest(GraphCase test) : test_(std::move(test)) {}

 private:
  void TestBody() override {
    try {
      check_case(test_);
      EXPECT_FALSE(test_.error) << "there was no error";
    } catch (const Error& error) {
      const bool is_expected =
          test_.error && std::string_view(error.what()).find(*test_.error) != std::string_view::npos;
      EXPECT_TRUE(is_expected && error.kind() != ErrorKind::internal) << error.what();
    }
  }

  GraphCase test_;
};

// Text tests are found at start-up, from the working folder.
const bool registered = [] {
  for (const char* folder : {"ops", "passes"}) {
    for (const GraphCase& test : read_cases(folder)) {
      testing::RegisterTest(test.file.c_str(), test.name.c_str(), nullptr, nullptr, test.file.c_str(),
                            test.line, [test]() -> testing::Test* { return new GraphTest(test); });
    }
  }
  return true;
}();

}  // namespace
}  // namespace graphmill
