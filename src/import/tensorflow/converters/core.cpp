// Constants, ops that pass values on, checks, and TensorFlow 1's frames.
#include "flow/frames.h"
#include "import/tensorflow/builder.h"
#include "import/tensorflow/node_context.h"
#include "ops/indexing/indexing.h"
#include "ops/reduction/reduction.h"
#include "ops/shape/shape.h"

namespace graphmill::tensorflow {
namespace {

Outputs convert_const(NodeContext& node) {
  return {node.constant(node.tensor("value"))};
}

// The main graph's placeholders are its inputs, and never get here.
Outputs refuse_placeholder(NodeContext& /*node*/) {
  fail(ErrorKind::bad_model, "a placeholder in a function cannot be fed");
}

Outputs pass_first(NodeContext& node) {
  return {node.input(0)};
}

Outputs pass_all(NodeContext& node) {
  return node.inputs();
}

Outputs give_nothing(NodeContext& /*node*/) {
  return {};
}

// Passes the input on once the condition has been checked.
Outputs pass_if(NodeContext& node, Term condition, std::string message) {
  const Term check = node.add(ops::check, {condition, node.string(std::move(message))});
  const Term output = node.add(ops::identity, {node.input(0)});
  node.site().builder.graph().add_control_edge(check->producer(), output->producer());
  return {output};
}

Outputs convert_ensure_shape(NodeContext& node) {
  const std::optional<Dims> expected = node.shape("shape");
  const std::optional<Dims>& found = node.input(0)->type().shape;
  if (contradict({.shape = expected}, {.shape = found}))
    fail(ErrorKind::bad_model, "expected the shape {}, but found {}", to_string(*expected),
         to_string(*found));
  if (!expected) return {node.input(0)};
  Shape axes;
  Shape sizes;
  for (int axis = 0; axis < std::ssize(*expected); ++axis) {
    const Dim& size = (*expected)[axis];
    if (!size.is_constant() || (found && (*found)[axis] == size)) continue;
    axes.push_back(axis);
    sizes.push_back(size.value());
  }
  if (found && axes.empty()) return {node.input(0)};
  // The rank and the sizes in doubt. The padding keeps the axes in range if the rank is too small.
  const Term shape = node.input(0).shape();
  const Term facts =
      concat({concat({shape, node.vector(Shape(expected->size()))}).gather(axes), shape.shape()});
  sizes.push_back(std::ssize(*expected));
  return pass_if(node, equal(facts, node.vector(sizes)), "expected the shape " + to_string(*expected));
}

Outputs convert_assert(NodeContext& node) {
  node.add(ops::check, node.inputs());
  return {};
}

// x - x is NaN just where x is not finite.
Outputs convert_check_numerics(NodeContext& node) {
  const Term input = node.input(0);
  const Term total = node.add(ops::reduce, {input - input}, ReduceAttributes{.keep_dims = false});
  const Term is_finite = logical_not(is_nan(total));
  return pass_if(node, is_finite, node.text("message", "") + ": a value is NaN or infinite");
}

// Adds a frame op whose outputs stand for the variable that its first input stands for, if any.
Outputs forward(NodeContext& node, const Op& op, int input_count, Attributes attributes = {}) {
  Builder& builder = node.site().builder;
  Outputs outputs = node.add_all(op, node.inputs(0, input_count), std::move(attributes));
  for (const Value* output : outputs) builder.set_token(output, builder.token(node.input(0)));
  return outputs;
}

Outputs convert_enter(NodeContext& node) {
  const std::string frame = node.site().call.prefix + node.text("frame_name");
  return forward(node, ops::enter, 1,
                 EnterAttributes{.frame = frame, .is_constant = node.flag("is_constant")});
}

Outputs convert_exit(NodeContext& node) {
  return forward(node, ops::exit, 1);
}

// For a value that is never live. The length of what NonZero finds is not known ahead, so nor is this rank.
Term without_shape(NodeContext& node, Term value) {
  const Term sizes = value.shape().apply(ops::non_zero).reshape({-1});
  return node.add(ops::reshape, {value, sizes});
}

// A branch that a test of the rank or a size rules out may not suit the shapes at hand, so it sees none.
Outputs convert_switch(NodeContext& node) {
  Outputs outputs = forward(node, ops::route, 2);
  const Site& site = node.site();
  const std::optional<Shape> known = node.input(1)->type().constant_contents();
  // A control edge from the node would wait for the dead side too.
  if (!known || known->size() != 1 || site.step.followers > 0 || site.builder.token(node.input(0)) != nullptr)
    return outputs;
  Value*& dead = outputs[known->front() != 0 ? 0 : 1];
  dead = without_shape(node, node.term(dead));
  return outputs;
}

Outputs convert_next_iteration(NodeContext& node) {
  node.site().builder.match_back_edge(node.name(), node.input(0));
  return forward(node, ops::next_iteration, 1, BackEdgeAttributes{node.name()});
}

Outputs convert_merge(NodeContext& node) {
  const Site& site = node.site();
  const Token* token = site.builder.token(node.input(0));
  for (const Value* input : node.inputs()) {
    if (!same_variable(token, site.builder.token(input)))
      fail(ErrorKind::unsupported, "a choice between variables is not supported");
  }
  BackEdgeAttributes attributes;
  if (site.step.back_edge != nullptr) {
    attributes.back_edge = site.call.prefix + site.step.back_edge->name;
    site.builder.match_back_edge(attributes.back_edge, node.input(0));
  }
  Outputs outputs = node.add_all(ops::merge, node.inputs(), attributes);
  site.builder.set_token(outputs.front(), token);
  if (!site.step.is_back_edge_last) outputs.pop_back();
  return outputs;
}

// It waits for its control inputs, dead or alive, as a Merge does. Gradients use it only to keep the effects
// of one trip before those of the next, which is so here in any case.
Outputs convert_control_trigger(NodeContext& node) {
  Site& site = node.site();
  if (!site.builder.ties().has_frames()) return {};
  if (site.step.followers > site.step.next_iteration_followers)
    return {node.add(ops::merge, {node.scalar(1, ElementType::boolean)})};
  site.controls.clear();
  return {};
}

}  // namespace

void add_core_converters(ConverterTable& table) {
  constexpr VariableUse forwards = VariableUse::reads_or_forwards;
  table.insert({
      {"Const", {convert_const}},
      {"Placeholder", {refuse_placeholder}},
      {"PlaceholderV2", {refuse_placeholder}},
      {"PlaceholderWithDefault", {pass_first}},
      // TensorFlow's Identity shares a reference variable's memory, so its consumers see later updates.
      {"Identity", {pass_first, "", forwards, 1}},
      {"RefIdentity", {pass_first, "", forwards, 1}},
      {"IdentityN", {pass_all, "", forwards}},
      {"Snapshot", {pass_first}},
      {"DeepCopy", {pass_first}},
      {"StopGradient", {pass_first, "", forwards}},
      {"PreventGradient", {pass_first}},
      {"GuaranteeConst", {pass_first}},
      {"EnsureShape", {convert_ensure_shape}},
      {"CheckNumerics", {convert_check_numerics}},
      {"CheckNumericsV2", {convert_check_numerics}},
      {"NoOp", {give_nothing}},
      {"Assert", {convert_assert}},
      {"Print", {pass_first}},
      {"PrintV2", {give_nothing}},
      {"Enter", {convert_enter, "", forwards}},
      {"RefEnter", {convert_enter, "", forwards, 1}},
      {"Exit", {convert_exit, "", forwards}},
      {"RefExit", {convert_exit, "", forwards, 1}},
      {"Switch", {convert_switch, "output_false output_true", forwards}},
      {"RefSwitch", {convert_switch, "output_false output_true", forwards, 1}},
      {"Merge", {convert_merge, "output value_index", forwards}},
      {"RefMerge", {convert_merge, "output value_index", forwards, any_number}},
      {"NextIteration", {convert_next_iteration, "", forwards}},
      {"RefNextIteration", {convert_next_iteration, "", forwards, 1}},
      {"LoopCond", {direct<ops::loop_cond>}},
      {"ControlTrigger", {convert_control_trigger}},
  });
}

}  // namespace graphmill::tensorflow
