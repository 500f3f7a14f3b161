#include "flow/frames.h"

#include "ir/op_rules.h"

namespace graphmill {
namespace {

void infer_same(TypeContext& context) {
  context.add_output(context.input(0));
}

void require_predicate(const TensorType& type) {
  if (type.element != ElementType::boolean)
    fail(ErrorKind::bad_model, "the predicate must be bool, but is {}", to_string(type));
}

void infer_switch(TypeContext& context) {
  require_predicate(context.input(1));
  context.outputs.assign(2, context.input(0));
}

// Its contents are left out, so that no pass takes a loop for a branch with a constant predicate.
void infer_loop_cond(TypeContext& context) {
  require_predicate(context.input(0));
  context.add_output({ElementType::boolean, context.input(0).shape});
}

void infer_merge(TypeContext& context) {
  TensorType type{context.input(0).element, context.input(0).shape};
  for (int index = 1; index < context.input_count(); ++index) {
    if (context.input(index).element != type.element) {
      fail(ErrorKind::bad_model, "each input must be {}, but is {}", name_of(type.element),
           to_string(context.input(index)));
    }
    type = common_type(type, context.input(index));
  }
  // A later trip may bring any shape.
  if (!context.attributes<BackEdgeAttributes>().back_edge.empty()) type.shape.reset();
  context.add_output(type);
  context.add_output({ElementType::int32, Dims{}});
}

}  // namespace

// They have no kernels, since the interpreter itself moves their tokens.
const Op ops::enter = {
    .name = "Enter",
    .summary = "Takes x into a TensorFlow 1 loop frame, for its first trip or, if constant, for all.",
    .default_attributes = defaults_of<EnterAttributes>,
    .infer = infer_same,
    .axes = rules::opaque};
const Op ops::exit = {
    .name = "Exit", .summary = "Takes x out of its loop frame.", .infer = infer_same, .axes = rules::opaque};
const Op ops::route = {
    .name = "Switch",
    .summary = "x on output 0 if the predicate is false, or on output 1 if true. The other output is dead.",
    .inputs = "x, predicate",
    .infer = infer_switch,
    .axes = rules::opaque};
const Op ops::merge = {.name = "Merge",
                       .summary = "The input that is not dead, and its int32 position.",
                       .inputs = "first, others...",
                       .default_attributes = defaults_of<BackEdgeAttributes>,
                       .infer = infer_merge,
                       .axes = rules::opaque};
// Its consumer is out of sight, so it counts as an effect.
const Op ops::next_iteration = {
    .name = "NextIteration",
    .summary = "Hands x to the next trip, as the last input of the Merge with the same back edge.",
    .default_attributes = defaults_of<BackEdgeAttributes>,
    .infer = infer_same,
    .has_effects = true};
const Op ops::loop_cond = {.name = "LoopCond",
                           .summary = "Marks the predicate of a loop frame.",
                           .inputs = "predicate",
                           .infer = infer_loop_cond,
                           .axes = rules::opaque};

bool is_frame_op(const Node& node) {
  return node.is(ops::enter) || node.is(ops::exit) || node.is(ops::route) || node.is(ops::merge) ||
         node.is(ops::next_iteration) || node.is(ops::loop_cond);
}

void register_frame_ops(OpList& list) {
  list.insert(list.end(),
              {&ops::enter, &ops::exit, &ops::route, &ops::merge, &ops::next_iteration, &ops::loop_cond});
}

}  // namespace graphmill
