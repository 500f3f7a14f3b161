#include "api/graph_builder.h"

#include <algorithm>

#include "api/attribute_values.h"
#include "base/error_context.h"
#include "ir/graph_copy.h"
#include "ir/verifier.h"
#include "ops/control/control_flow.h"
#include "ops/elementwise/aliases.h"
#include "ops/state/variables.h"
#include "ops/upgrade.h"

namespace graphmill {
namespace {

constexpr size_t deepest_block = 99;

// These have calls of their own.
bool is_reserved(const Op& op) {
  return op.is_internal || &op == &ops::input || &op == &ops::output || &op == &ops::custom ||
         (op.default_attributes != nullptr && op.default_attributes().type() == typeid(SubgraphAttributes));
}

const Op& block_op(const std::string& name) {
  for (const Op* op : {&ops::if_else, &ops::switch_case, &ops::while_loop}) {
    if (op->name == name) return *op;
  }
  fail(ErrorKind::bad_input, "expected If, Case or While, but found '{}'", name);
}

// A custom op gets its attributes in one form, whether they come from here or from an importer.
NamedTensors scalars_as_vectors(NamedTensors attributes) {
  for (auto& [name, value] : attributes) {
    if (value.rank() == 0) value = value.reshaped({1});
  }
  return attributes;
}

}  // namespace

GraphBuilder::GraphBuilder(std::shared_ptr<const CustomOps> custom_ops) : custom_ops_(std::move(custom_ops)) {
  for (const Op* op : readable_ops()) {
    if (!is_reserved(*op)) ops_[op->name] = op;
  }
}

GraphBuilder::ValueId GraphBuilder::input(const std::string& name, TensorType type) {
  require_root("an input");
  if (input_names_.contains(name)) fail(ErrorKind::bad_input, "there is an input '{}' already", name);
  for (int axis = 0; type.shape && axis < type.rank(); ++axis) {
    Dim& size = (*type.shape)[axis];
    if (!size.is_known()) size = Dim::symbol(fmt::format("input{}_axis{}", input_names_.size(), axis));
  }
  Value& value = root_.graph.add_input(name, std::move(type));
  value.producer().sources = {name};
  input_names_.insert(name);
  return remember(value);
}

GraphBuilder::ValueId GraphBuilder::constant(const TensorView& value) {
  return remember(scope().graph.add_constant(Tensor::copy_of(value)));
}

GraphBuilder::ValueIds GraphBuilder::op(const std::string& name, std::span<const ValueId> inputs,
                                        const NamedTensors& attributes) {
  if (!ops_.contains(name) && !(custom_ops_ && custom_ops_->find(name))) {
    const OpAlias* alias = find_alias(op_aliases(), name);
    if (alias == nullptr) fail(ErrorKind::bad_input, "there is no op '{}'", name);
    return with_context(name, [&] {
      const Attributes given = attributes_from(alias->signature, attributes);
      return remember(alias->add_to(scope().graph, visible(inputs), given), name);
    });
  }
  return with_context(name, [&] {
    if (!ops_.contains(name))
      return add_node(ops::custom, inputs,
                      custom_attributes(custom_ops_.get(), name, scalars_as_vectors(attributes)));
    const Op& op = *ops_.at(name);
    const ValueIds outputs = add_node(op, inputs, attributes_from(op, with_variable_type(op, attributes)));
    Node& node = entry(outputs.front()).value->producer();
    if (op.updated_variables != nullptr) {
      for (const std::string& variable : op.updated_variables(node.fields()))
        order_access(node, variable, true);
    } else if (op.read_variables != nullptr) {
      for (const std::string& variable : op.read_variables(node.fields()))
        order_access(node, variable, false);
    }
    return outputs;
  });
}

void GraphBuilder::variable(const std::string& name, const TensorView& initial) {
  if (!variables_.emplace(name, Tensor::copy_of(initial)).second)
    fail(ErrorKind::bad_input, "there is a variable '{}' already", name);
}

void GraphBuilder::output(const std::string& name, ValueId value) {
  require_root("an output");
  Value& result = visible(value);
  if (result.type().element == ElementType::handle)
    fail(ErrorKind::bad_input, "the output '{}' would be the handle of a list, table or dataset", name);
  if (!output_names_.insert(name).second) fail(ErrorKind::bad_input, "there is an output '{}' already", name);
  root_.graph.add_output(name, result).sources = {name};
}

void GraphBuilder::control_edge(ValueId before, ValueId after) {
  if (entry(before).scope_number != scope().number || entry(after).scope_number != scope().number)
    fail(ErrorKind::bad_input, "a control edge must join two nodes of the graph that is being built");
  Node& first = entry(before).value->producer();
  Node& second = entry(after).value->producer();
  if (first.id() >= second.id()) fail(ErrorKind::bad_input, "a node can wait only for an older one");
  if (second.is(ops::input)) fail(ErrorKind::bad_input, "an input cannot wait for a node");
  scope().graph.add_control_edge(first, second);
}

const TensorType& GraphBuilder::type_of(ValueId value) const {
  return entry(value).value->type();
}

GraphBuilder::ValueIds GraphBuilder::begin(const std::string& op, std::span<const ValueId> inputs) {
  const Op& chosen = block_op(op);
  if (blocks_.size() == deepest_block) fail(ErrorKind::limit, "graphs may be nested {} deep", deepest_block);
  if (&chosen == &ops::while_loop ? inputs.empty() : inputs.size() != 1)
    fail(ErrorKind::bad_input, "{} cannot begin with {} values", op, inputs.size());
  for (const ValueId value : inputs) visible(value);
  blocks_.push_back({.op = &chosen, .inputs = {inputs.begin(), inputs.end()}});
  return open_scope();
}

GraphBuilder::ValueIds GraphBuilder::next(std::span<const ValueId> results) {
  close_scope(results);
  return open_scope();
}

GraphBuilder::ValueIds GraphBuilder::end(std::span<const ValueId> results) {
  close_scope(results);
  Block block = std::move(blocks_.back());
  blocks_.pop_back();
  SubgraphAttributes attributes;
  std::map<std::string, bool> updates;
  for (const std::unique_ptr<Scope>& inner : block.scopes) {
    add_captures(block, *inner);
    for (const auto& [variable, accesses] : inner->accesses) updates[variable] |= accesses.update != nullptr;
    attributes.graphs.push_back(std::make_shared<const Graph>(std::move(inner->graph)));
  }
  // Their values stay readable, even if the node is refused.
  std::ranges::copy(attributes.graphs, std::back_inserter(closed_graphs_));
  if (block.op == &ops::while_loop && results.size() != block.inputs.size())
    fail(ErrorKind::bad_input, "While: the body gives {} values for {} variables", results.size(),
         block.inputs.size());
  block.inputs.insert(block.inputs.end(), block.captures.begin(), block.captures.end());
  ValueIds outputs =
      with_context(block.op->name, [&] { return add_node(*block.op, block.inputs, attributes); });
  for (const auto& [variable, is_update] : updates)
    order_access(entry(outputs.front()).value->producer(), variable, is_update);
  return outputs;
}

Graph GraphBuilder::finish() const {
  require_root("the end of the graph");
  GraphCopy copy(root_.graph);
  // The order of the inputs and of the outputs is that of their creation.
  std::vector<Node*> nodes = root_.graph.ordered_nodes();
  std::ranges::sort(nodes, {}, &Node::id);
  for (const Node* node : nodes) {
    copy.copy(*node);
    copy.copy_control_inputs(*node);
  }
  copy.graph.state = std::make_shared<State>();
  for (const auto& [name, value] : variables_) copy.graph.state->named<Variable>(name).value = value;
  upgrade(copy.graph);
  verify(copy.graph);
  return std::move(copy.graph);
}

const GraphBuilder::Entry& GraphBuilder::entry(ValueId value) const {
  if (value < 0 || value >= std::ssize(values_))
    fail(ErrorKind::bad_input, "the graph has no value {}", value);
  return values_[value];
}

Value& GraphBuilder::visible(ValueId value) {
  const Entry& origin = entry(value);
  if (origin.depth > blocks_.size() || scope_at(origin.depth).number != origin.scope_number)
    fail(ErrorKind::bad_input, "a value of a branch or a loop is used outside it; make it a result");
  if (origin.depth == blocks_.size()) return *origin.value;
  // The blocks further out capture it in turn, when this one ends.
  Block& block = blocks_.back();
  const auto [position, is_new] = block.capture_positions.emplace(value, block.captures.size());
  if (is_new) block.captures.push_back(value);
  add_captures(block, scope());
  return *scope().captured[position->second];
}

void GraphBuilder::add_captures(const Block& block, Scope& scope) const {
  for (size_t index = scope.captured.size(); index < block.captures.size(); ++index) {
    const TensorType& type = type_of(block.captures[index]);
    scope.captured.push_back(
        &scope.graph.add_input(fmt::format("capture{}", index), {type.element, type.shape}));
  }
}

std::vector<Value*> GraphBuilder::visible(std::span<const ValueId> values) {
  std::vector<Value*> found;
  for (const ValueId value : values) found.push_back(value == no_value ? nullptr : &visible(value));
  return found;
}

GraphBuilder::ValueIds GraphBuilder::add_node(const Op& op, std::span<const ValueId> inputs,
                                              Attributes attributes) {
  return remember(scope().graph.add(op, visible(inputs), std::move(attributes)), op.name);
}

GraphBuilder::ValueIds GraphBuilder::remember(Node& node, std::string_view op_name) {
  node.sources = {fmt::format("{}_{}", op_name, values_.size())};
  node.stream_label = stream_label_;
  ValueIds outputs(node.output_count());
  for (int index = 0; index < node.output_count(); ++index) outputs[index] = remember(node.output(index));
  return outputs;
}

GraphBuilder::ValueId GraphBuilder::remember(Value& value) {
  values_.push_back({&value, blocks_.size(), scope().number});
  return std::ssize(values_) - 1;
}

void GraphBuilder::order_access(Node& node, const std::string& variable, bool updates) {
  Accesses& accesses = scope().accesses[variable];
  if (accesses.update != nullptr && accesses.update != &node)
    scope().graph.add_control_edge(*accesses.update, node);
  if (!updates) return accesses.later_reads.push_back(&node);
  for (Node* read : accesses.later_reads) scope().graph.add_control_edge(*read, node);
  accesses = {&node, {}};
}

NamedTensors GraphBuilder::with_variable_type(const Op& op, NamedTensors attributes) const {
  if (op.default_attributes == nullptr || op.default_attributes().type() != typeid(VariableAttributes) ||
      std::ranges::count(attributes, "type", &NamedTensors::value_type::first) > 0)
    return attributes;
  const std::string name = attributes_from(op, attributes).as<VariableAttributes>().name;
  if (!variables_.contains(name)) fail(ErrorKind::bad_input, "the variable '{}' has not been declared", name);
  const Tensor& initial = variables_.at(name);
  attributes.emplace_back("type",
                          Tensor::from_strings({}, {to_string({initial.type, dims_of(initial.shape)})}));
  return attributes;
}

GraphBuilder::ValueIds GraphBuilder::open_scope() {
  Block& block = blocks_.back();
  block.scopes.push_back(std::make_unique<Scope>());
  scope().number = ++scopes_opened_;
  ValueIds parameters;
  if (block.op != &ops::while_loop) return parameters;
  // The body may change a variable's shape. The passes find out what stays.
  for (const ValueId initial : block.inputs) {
    parameters.push_back(remember(
        scope().graph.add_input(fmt::format("variable{}", parameters.size()), {type_of(initial).element})));
  }
  return parameters;
}

void GraphBuilder::close_scope(std::span<const ValueId> results) {
  if (blocks_.empty()) fail(ErrorKind::bad_input, "no branch or loop has been begun");
  std::vector<Value*> values;
  for (const ValueId result : results) values.push_back(&visible(result));
  Graph& graph = scope().graph;
  // A branch may exist for its effects alone, but every node has an output.
  if (values.empty()) values.push_back(&graph.add(ops::no_op, {}).output());
  for (Value* value : values) graph.add_output(fmt::format("result{}", graph.outputs().size()), *value);
}

void GraphBuilder::require_root(std::string_view what) const {
  if (!blocks_.empty()) fail(ErrorKind::bad_input, "{} cannot be inside {}", what, blocks_.back().op->name);
}

}  // namespace graphmill
