// The only way in which a pass edits a graph. A rewrite matches first, then adds nodes, then replaces.
#pragma once

#include "ir/graph.h"

namespace graphmill {

struct PassSettings;

// Whether nothing depends on the node. An unread input is still needed, since its shape may bind a symbol.
bool is_unneeded(const Node& node);

class Rewriter {
 public:
  // With a partition, it replaces only the nodes whose engine is that, and puts new nodes there too. The
  // empty name stands for the nodes that are not placed yet.
  explicit Rewriter(Graph& graph, std::optional<std::string_view> partition = std::nullopt)
      : graph_(graph), partition_(partition) {}

  const Graph& graph() const { return graph_; }
  bool owns(const Node& node) const { return !partition_ || node.engine == *partition_; }
  // Those that it may replace, each after its inputs.
  std::vector<Node*> own_nodes() const;

  // Returns the first output; its producer has any others. Fails if the type rule does.
  Value& add(const Op& op, std::vector<Value*> inputs, Attributes attributes = {});
  Value& constant(Tensor tensor);

  // Moves the node's uses, graph outputs included, to the replacement, which may be new or old but must not
  // depend on the node. Then erases the node and whatever only it kept alive. Control edges, stream label,
  // being a target, and names pass to the nodes added since the last replacement.
  void replace(Node& node, Value& replacement);
  // One replacement for each output. An unused output's may be null.
  void replace(Node& node, std::span<Value* const> replacements);

  // Erases a node whose outputs are unused.
  void erase(Node& node);
  // Applies the type rule again. Says whether more is known now.
  bool update_types(Node& node);
  void add_control_edge(Node& before, Node& after);
  void set_input(Node& node, int index, Value& value);
  void place(Node& node, std::string_view engine);
  void mark_in_place(Node& node, std::optional<int> input);

  // Set for the rewriter that a pass is given (passes/pass.h).
  const PassSettings* settings = nullptr;

  // Tells the user why a rewrite that matters was declined.
  void remark(std::string text) { remarks.push_back(std::move(text)); }
  std::vector<std::string> remarks;
  // For a pass that builds the graph anew. The state and the rights stay.
  void replace_graph(Graph graph);

  // For the pass framework: erases added nodes that nothing came to use, and returns the nodes whose
  // surroundings changed since the last call.
  std::vector<Node*> finish_rewrite();

 private:
  Graph& graph_;
  std::optional<std::string_view> partition_;
  std::vector<Node*> added_;
  size_t added_before_last_replacement_ = 0;
  std::vector<Node*> touched_;
};

}  // namespace graphmill
