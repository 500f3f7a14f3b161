// Builds a graph call by call, for the C and Python interfaces.
#pragma once

#include <set>

#include "ir/graph.h"
#include "ir/resources.h"
#include "ops/custom.h"

namespace graphmill {

// Values are numbered from 0, and the outputs of one node have neighbouring numbers. A subgraph may use the
// values around it. The accesses to one variable happen in the order of the calls.
class GraphBuilder {
 public:
  using ValueId = int64_t;
  using ValueIds = std::vector<ValueId>;
  // For an optional input that is left out.
  static constexpr ValueId no_value = -1;

  // `custom_ops` may be null.
  explicit GraphBuilder(std::shared_ptr<const CustomOps> custom_ops);
  GraphBuilder(const GraphBuilder&) = delete;
  GraphBuilder(GraphBuilder&&) = default;

  // A size that is unknown gets a symbol of its own.
  ValueId input(const std::string& name, TensorType type);
  ValueId constant(const TensorView& value);
  // An op of the text form, or a custom op.
  ValueIds op(const std::string& name, std::span<const ValueId> inputs, const NamedTensors& attributes);
  // Declares a variable. Its type is that of the value, and is given to each op that names it.
  void variable(const std::string& name, const TensorView& initial);
  void output(const std::string& name, ValueId value);
  // The node of `after` waits for that of `before`, which must be older and in the same graph.
  void control_edge(ValueId before, ValueId after);
  // For the nodes added from now on. Empty for none.
  void set_stream_label(std::string label) { stream_label_ = std::move(label); }
  const TensorType& type_of(ValueId value) const;

  // Opens the first subgraph of "If" or "Case" (inputs: the selector) or "While" (the initial values), and
  // returns its parameters: the loop's variables, or none.
  ValueIds begin(const std::string& op, std::span<const ValueId> inputs);
  // Closes the open subgraph, and opens the next.
  ValueIds next(std::span<const ValueId> results);
  // Closes the last subgraph, and returns the node's outputs.
  ValueIds end(std::span<const ValueId> results);

  // A copy with a state of its own, so that building can go on.
  Graph finish() const;

 private:
  struct Accesses {
    Node* update = nullptr;
    std::vector<Node*> later_reads;
  };

  struct Scope {
    int64_t number = 0;
    Graph graph;
    std::map<std::string, Accesses> accesses;
    // The parameters for the first of the block's captures.
    std::vector<Value*> captured;
  };

  // A node whose subgraphs are being built.
  struct Block {
    const Op* op = nullptr;
    ValueIds inputs;
    // Outer values that any of the subgraphs reads, with their positions.
    ValueIds captures;
    std::map<ValueId, size_t> capture_positions;
    // The last is open.
    std::vector<std::unique_ptr<Scope>> scopes;
  };

  struct Entry {
    Value* value;
    size_t depth;
    int64_t scope_number;
  };

  Scope& scope_at(size_t depth) { return depth == 0 ? root_ : *blocks_[depth - 1].scopes.back(); }
  Scope& scope() { return scope_at(blocks_.size()); }
  const Entry& entry(ValueId value) const;
  Value& visible(ValueId value);
  void add_captures(const Block& block, Scope& scope) const;
  std::vector<Value*> visible(std::span<const ValueId> values);
  ValueIds add_node(const Op& op, std::span<const ValueId> inputs, Attributes attributes);
  // Labels a new node, and numbers its outputs.
  ValueIds remember(Node& node, std::string_view op_name);
  ValueId remember(Value& value);
  void order_access(Node& node, const std::string& variable, bool updates);
  NamedTensors with_variable_type(const Op& op, NamedTensors attributes) const;
  ValueIds open_scope();
  void close_scope(std::span<const ValueId> results);
  void require_root(std::string_view what) const;

  std::shared_ptr<const CustomOps> custom_ops_;
  std::map<std::string_view, const Op*> ops_;
  std::map<std::string, Tensor> variables_;
  Scope root_;
  std::vector<Block> blocks_;
  int64_t scopes_opened_ = 0;
  std::vector<Entry> values_;
  std::vector<Subgraph> closed_graphs_;
  std::set<std::string> input_names_;
  std::set<std::string> output_names_;
  std::string stream_label_;
};

}  // namespace graphmill
