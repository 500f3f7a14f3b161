#include <gtest/gtest.h>

#include <set>

#include "ir/graph.h"
#include "ops/elementwise/unary.h"

namespace graphmill {
namespace {

using NodeOrder = std::vector<Node*>;

Value& add_vector(Graph& graph, std::string name, int64_t length) {
  return graph.add_input(std::move(name), {ElementType::float32, Dims{length}});
}

TEST(NodeArena, NodesFindTheirGraphAfterItMoves) {
  Graph graph;
  const Node& node = add_vector(graph, "x", 2).producer();
  const Graph moved = std::move(graph);
  EXPECT_EQ(&node.graph(), &moved);
}

TEST(NodeArena, NewNodesTakeThePlacesOfSweptOnes) {
  constexpr size_t count = 10'000;
  Graph graph;
  Value& x = add_vector(graph, "x", 2);
  std::set<const Node*> places;
  for (int round = 0; round < 3; ++round) {
    NodeOrder nodes;
    while (nodes.size() < count) nodes.push_back(&graph.add(ops::neg, {&x}));
    places.insert(nodes.begin(), nodes.end());
    for (Node* node : nodes) graph.erase(*node);
    graph.sweep();
  }
  EXPECT_EQ(places.size(), count);
  EXPECT_EQ(graph.ordered_nodes(), NodeOrder{&x.producer()});
}

TEST(NodeArena, TheOrderFollowsEachChangeAfterASweep) {
  Graph graph;
  Value& x = add_vector(graph, "x", 2);
  Node* input = &x.producer();
  Node* first = &graph.add(ops::neg, {&x});
  graph.sweep();
  Node* second = &graph.add(ops::neg, {&x});
  EXPECT_EQ(graph.ordered_nodes(), (NodeOrder{input, first, second}));
  graph.sweep();
  graph.set_input(*first, 0, &second->output());
  EXPECT_EQ(graph.ordered_nodes(), (NodeOrder{input, second, first}));
  graph.set_input(*first, 0, &x);
  graph.sweep();
  graph.add_control_edge(*second, *first);
  EXPECT_EQ(graph.ordered_nodes(), (NodeOrder{input, second, first}));
  graph.sweep();
  graph.erase(*first);
  EXPECT_EQ(graph.ordered_nodes(), (NodeOrder{input, second}));
}

TEST(NodeArena, AChangeOfTypeReachesTheReadersInTurn) {
  Graph graph;
  Node& first = graph.add(ops::neg, {&add_vector(graph, "x", 2)});
  Node& second = graph.add(ops::neg, {&first.output()});
  graph.set_input(first, 0, &add_vector(graph, "y", 3));
  EXPECT_FALSE(graph.update_types(second));
  EXPECT_TRUE(graph.update_types(first));
  EXPECT_TRUE(graph.update_types(second));
  EXPECT_EQ(second.output().type().dim(0), 3);
}

}  // namespace
}  // namespace graphmill
