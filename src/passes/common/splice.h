// Subgraphs never change, so the passes that work on them copy nodes into new graphs, or into the one around.
#pragma once

#include <set>
#include <unordered_map>

#include "ir/rewriter.h"

namespace graphmill {

// Copies nodes of one graph into another.
class Splice {
 public:
  explicit Splice(Graph& graph) : graph_(graph) {}
  explicit Splice(Rewriter& rewriter);

  // Copies of the original's readers read `stand_in`.
  void map(const Value& original, Value& stand_in) { values_[&original] = &stand_in; }
  Value& mapped(const Value& original) const { return *values_.at(&original); }
  std::vector<Value*> mapped_inputs(const Node& original) const;

  // A parameter that stands in for the original. Names are made unique.
  Value& add_parameter(const Value& original, const TensorType& type);
  // A result like the Output node, whose input has been mapped.
  void add_result(const Node& original);
  // With its names, and its control edges from nodes that were copied. Empty attributes mean the original's.
  Node& copy(const Node& original, const Attributes& attributes = {});
  // Copies all but the Input and Output nodes, and returns what stands for the results. If a type rule fails,
  // or a result contradicts its former type, nothing is left behind.
  std::vector<Value*> call(const Graph& callee, std::span<Value* const> arguments);

  void add_control_edge(Node& before, Node& after) { graph_.add_control_edge(before, after); }
  // In the order of copying.
  const std::vector<Node*>& copies() const { return copies_; }

 private:
  Graph& graph_;
  Rewriter* rewriter_ = nullptr;
  std::unordered_map<const Value*, Value*> values_;
  std::unordered_map<const Node*, Node*> nodes_;
  std::vector<Node*> copies_;
  std::set<std::string> parameter_names_;
  std::set<std::string> result_names_;
};

bool is_boundary(const Node& node);
// Fails if a result of `rewritten` contradicts that of `original`.
void require_same_results(const Graph& rewritten, const Graph& original);
// A copy that passes may change.
Graph editable_copy(const Graph& graph);
Subgraph as_subgraph(Graph graph);
// Replaces the node with one that has the same inputs and these graphs.
void replace_subgraphs(Node& node, std::vector<Subgraph> graphs, Rewriter& rewriter);
std::vector<Value*> outputs_of(const Node& node);

// The nodes of a graph that some of them need, through data and control edges.
class Needs {
 public:
  explicit Needs(const Graph& graph) : is_needed_(graph.id_limit()) {}

  // Returns the Input nodes that were not needed before.
  std::vector<const Node*> add(const Node& node);
  bool has(const Node& node) const { return is_needed_[node.id()]; }

 private:
  std::vector<bool> is_needed_;
};

}  // namespace graphmill
