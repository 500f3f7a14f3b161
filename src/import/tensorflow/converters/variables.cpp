// Reference and resource variables. The ops of the two kinds differ only in what they return.
#include "import/tensorflow/convert.h"
#include "import/tensorflow/converters/requirements.h"
#include "import/tensorflow/converters/scatter_updates.h"
#include "import/tensorflow/converters/variable_tokens.h"
#include "import/tensorflow/inputs.h"
#include "ops/elementwise/binary.h"
#include "ops/shape/shape.h"
#include "ops/state/optimiser.h"

namespace graphmill::tensorflow {
namespace {

// A variable that is fed is its value.
Term read(NodeContext& node, int index = 0) {
  const Term input = node.input(index);
  if (node.site().builder.token(input) == nullptr && input->type().element != ElementType::handle)
    return input;
  return node.add(ops::read_variable, {}, token_of(node, index).variable);
}

Value* assign(NodeContext& node, int index, Value* value) {
  return node.add(ops::assign_variable, {value}, token_of(node, index).variable);
}

// A read and an assignment that are one step, so that no other update comes between them.
class Update {
 public:
  explicit Update(NodeContext& node, int index = 0) : old(read(node, index)), node_(node), index_(index) {}

  Value* to(Value* value) {
    Value* done = assign(node_, index_, value);
    node_.site().builder.graph().add_control_edge(old->producer(), done->producer());
    return done;
  }

  Term old;

 private:
  NodeContext& node_;
  int index_;
};

Outputs convert_variable(NodeContext& node) {
  const Site& site = node.site();
  const TensorType type{node.type("dtype"), declared_shape(site.builder.library().file(), *site.step.node)};
  if (type.element == ElementType::handle)
    fail(ErrorKind::unsupported, "a variable that holds a handle is not supported");
  const Token token{{variable_name(*site.step.node), type}, node.op() != "VarHandleOp"};
  Value* value = node.scalar(1, ElementType::boolean);
  site.builder.set_token(value, &token);
  return {value};
}

Outputs convert_read(NodeContext& node) {
  // The Identity takes the control edges: one from the read to an assignment would make it part of that.
  return {node.add(ops::identity, {read(node)})};
}

Outputs convert_is_initialised(NodeContext& node) {
  return {node.add(ops::is_variable_set, {}, token_of(node, 0).variable)};
}

Outputs convert_shape(NodeContext& node) {
  return {read(node).shape().cast(node.type("out_type", ElementType::int32))};
}

// Reads here are snapshots whatever the mode.
Outputs convert_disable_copy_on_read(NodeContext& /*node*/) {
  return {};
}

Outputs convert_gather(NodeContext& node) {
  Value* axis = node.scalar(node.integer("batch_dims", 0), ElementType::int32);
  return node.convert_as("GatherV2", {read(node), node.input(1), axis});
}

Outputs convert_gather_nd(NodeContext& node) {
  return node.convert_as("GatherNd", {read(node), node.input(1)});
}

Outputs convert_assign(NodeContext& node) {
  return updated(node, assign(node, 0, node.input(1)));
}

template <const Op& op>
Outputs convert_assign_with(NodeContext& node) {
  Update variable(node);
  if (contradict({.shape = variable.old->type().shape}, {.shape = node.input(1)->type().shape})) {
    fail(ErrorKind::bad_model, "the variable is {}, but the operand is {}", to_string(variable.old->type()),
         to_string(node.input(1)->type()));
  }
  Value* operand = shaped_like(node.input(1), variable.old, "the operand must have the variable's shape");
  return updated(node, variable.to(node.add(op, {variable.old, operand})));
}

Outputs convert_count_up_to(NodeContext& node) {
  Update counter(node);
  Value* message = node.string("the counter has reached its limit");
  Value* check = node.add(ops::check, {counter.old < node.integer("limit"), message});
  Value* done = counter.to(counter.old + 1);
  node.site().builder.graph().add_control_edge(check->producer(), done->producer());
  return {counter.old};
}

template <Combine combine>
Outputs convert_scatter(NodeContext& node) {
  const ScatterVariableAttributes attributes{.variable = token_of(node, 0).variable,
                                             .scatter = {combine, node.op().find("Nd") != std::string::npos,
                                                         node.text("bad_indices_policy", "") == "IGNORE"}};
  return updated(node,
                 node.add(ops::scatter_variable, {node.input(1), updates_for(node, combine)}, attributes));
}

Outputs convert_strided_slice_assign(NodeContext& node) {
  Update variable(node);
  std::vector<Value*> inputs = node.inputs(0, 5);
  inputs.front() = variable.old;
  return updated(node, variable.to(node.convert_as("TensorStridedSliceUpdate", std::move(inputs)).front()));
}

}  // namespace

const Token& token_of(const NodeContext& node, int index) {
  const Token* token = node.site().builder.token(node.input(index));
  if (token == nullptr)
    fail(ErrorKind::unsupported, "input {} is fed, or cannot be traced to one variable", index);
  return *token;
}

Outputs updated(const NodeContext& node, Value* done) {
  const Token& token = token_of(node, 0);
  node.site().builder.set_token(done, &token);
  return token.is_reference ? Outputs{done} : Outputs{};
}

void add_variables_converters(ConverterTable& table) {
  const auto reading = [](Outputs (*convert)(NodeContext&)) {
    return Converter{convert, "", VariableUse::reads_or_forwards, 1};
  };
  const auto updating = [](Outputs (*convert)(NodeContext&)) {
    return Converter{convert, "", VariableUse::updates, 1};
  };
  table.insert({
      {"Variable", {convert_variable}},
      {"VariableV2", {convert_variable}},
      {"VarHandleOp", {convert_variable}},
      {"ReadVariableOp", reading(convert_read)},
      {"IsVariableInitialized", reading(convert_is_initialised)},
      {"VarIsInitializedOp", reading(convert_is_initialised)},
      {"VariableShape", reading(convert_shape)},
      {"DisableCopyOnRead", reading(convert_disable_copy_on_read)},
      {"ResourceGather", reading(convert_gather)},
      {"ResourceGatherNd", reading(convert_gather_nd)},
      {"Assign", updating(convert_assign)},
      {"AssignVariableOp", updating(convert_assign)},
      {"AssignAdd", updating(convert_assign_with<ops::add>)},
      {"AssignAddVariableOp", updating(convert_assign_with<ops::add>)},
      {"AssignSub", updating(convert_assign_with<ops::sub>)},
      {"AssignSubVariableOp", updating(convert_assign_with<ops::sub>)},
      {"CountUpTo", updating(convert_count_up_to)},
      {"ResourceCountUpTo", updating(convert_count_up_to)},
      {"StridedSliceAssign", updating(convert_strided_slice_assign)},
      {"ResourceStridedSliceAssign", updating(convert_strided_slice_assign)},
  });
  const auto add_scatters = [&](Outputs (*convert)(NodeContext&),
                                std::initializer_list<std::string_view> ops) {
    for (const std::string_view op : ops) table.emplace(op, updating(convert));
  };
  add_scatters(convert_scatter<Combine::replace>,
               {"ScatterUpdate", "ScatterNdUpdate", "ResourceScatterUpdate", "ResourceScatterNdUpdate"});
  add_scatters(convert_scatter<Combine::add>,
               {"ScatterAdd", "ScatterNdAdd", "ResourceScatterAdd", "ResourceScatterNdAdd"});
  add_scatters(convert_scatter<Combine::sub>,
               {"ScatterSub", "ScatterNdSub", "ResourceScatterSub", "ResourceScatterNdSub"});
  add_scatters(convert_scatter<Combine::mul>, {"ScatterMul", "ResourceScatterMul"});
  add_scatters(convert_scatter<Combine::div>, {"ScatterDiv", "ResourceScatterDiv"});
  add_scatters(convert_scatter<Combine::min>,
               {"ScatterMin", "ScatterNdMin", "ResourceScatterMin", "ResourceScatterNdMin"});
  add_scatters(convert_scatter<Combine::max>,
               {"ScatterMax", "ScatterNdMax", "ResourceScatterMax", "ResourceScatterNdMax"});
}

}  // namespace graphmill::tensorflow
