// A While that only tests `counter < limit` and adds one to the counter becomes a For, which has neither
// step. They would be most of a tiny loop's time.
#include <algorithm>

#include "ops/control/control_flow.h"
#include "ops/elementwise/binary.h"
#include "passes/common/splice.h"
#include "passes/observer.h"

namespace graphmill {
namespace {

// The number of parameters if the value is none of them.
int parameter_position(const Graph& graph, const Value& value) {
  return static_cast<int>(std::ranges::find(graph.inputs(), &value.producer()) - graph.inputs().begin());
}

// The Less that is all of the condition's work, or null.
const Node* sole_test(const Graph& condition) {
  const Node& test = condition.outputs().front()->input(0).producer();
  const auto is_other_work = [&](const Node* node) {
    return node != &test && !is_boundary(*node) && !node->is(ops::constant);
  };
  return test.is(ops::less) && std::ranges::none_of(condition.ordered_nodes(), is_other_work) ? &test
                                                                                              : nullptr;
}

// Whether the next value is one more, and nothing but the next trip reads it.
bool is_only_incremented(const Graph& body, int counter) {
  const Value& next = body.outputs()[counter]->input(0);
  const Node& add = next.producer();
  if (!add.is(ops::add) || add.has_control_edges() || next.uses().size() != 1) return false;
  const Value& count = body.inputs()[counter]->output();
  const auto adds_one = [&](const Value& first, const Value& second) {
    return &first == &count && is_counter(second.type()) && second.constant() != nullptr &&
           second.constant()->integer_at(0) == 1;
  };
  return is_counter(count.type()) &&
         (adds_one(add.input(0), add.input(1)) || adds_one(add.input(1), add.input(0)));
}

template <typename Item>
std::vector<Item> with_first(std::vector<Item> items, int position) {
  std::rotate(items.begin(), items.begin() + position, items.begin() + position + 1);
  return items;
}

// The counter becomes the first parameter, and loses its result. The body has been through all passes, so its
// nodes keep their placement.
Subgraph without_increment(const Graph& body, int counter) {
  const Node* result = body.outputs()[counter];
  const Node* increment = &result->input(0).producer();
  const auto serves_increment = [&](const Node& node) {
    return node.is(ops::constant) && !node.has_control_edges() && node.output().uses().size() == 1 &&
           node.output().uses().front().node == increment;
  };
  Graph graph;
  Splice splice(graph);
  for (const Node* input : with_first(body.inputs(), counter))
    splice.add_parameter(input->output(), input->output().type()).producer().engine = input->engine;
  for (const Node* node : body.ordered_nodes()) {
    if (is_boundary(*node) || node == increment || serves_increment(*node)) continue;
    Node& copy = splice.copy(*node);
    copy.engine = node->engine;
    copy.in_place_input = node->in_place_input;
  }
  for (const Node* output : body.outputs()) {
    if (output == result) continue;
    splice.add_result(*output);
    graph.outputs().back()->engine = output->engine;
  }
  return as_subgraph(std::move(graph));
}

bool count_loop(Node& node, Rewriter& rewriter) {
  if (!node.is(ops::while_loop)) return false;
  const Graph& condition = *subgraphs_of(node)[0];
  const Graph& body = *subgraphs_of(node)[1];
  const Node* test = sole_test(condition);
  if (test == nullptr) return decline(node, "its condition is more than `counter < limit`");
  const int counter = parameter_position(condition, test->input(0));
  if (counter >= node.output_count() || !is_counter(node.input(counter).type()) ||
      !is_only_incremented(body, counter))
    return decline(node, "it has no integer counter that is only raised by one for the next trip");
  // Captures come after the variables, and a constant after both.
  const int position = parameter_position(condition, test->input(1));
  if (position < node.output_count()) return decline(node, "its limit may change from trip to trip");
  Value& limit =
      position < node.input_count() ? node.input(position) : rewriter.constant(*test->input(1).constant());
  if (!is_counter(limit.type())) return decline(node, "its limit is no scalar");

  std::vector<Value*> inputs = with_first<Value*>(node.inputs(), counter);
  inputs.insert(inputs.begin(), &limit);
  const SubgraphAttributes attributes{.graphs = {without_increment(body, counter)}};
  std::vector<Value*> results =
      outputs_of(rewriter.add(ops::for_loop, std::move(inputs), attributes).producer());
  std::rotate(results.begin(), results.begin() + 1, results.begin() + counter + 1);
  rewriter.replace(node, results);
  return true;
}

}  // namespace

const Pass passes::count_loops = {.name = "count-loops", .rewrite = count_loop};

}  // namespace graphmill
