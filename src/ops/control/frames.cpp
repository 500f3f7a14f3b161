#include "ops/control/frames.h"

#include "ops/common/type_rules.h"

namespace graphmill {
namespace {

void infer_same(TypeContext& context) {
  context.add_output(context.input(0));
}

void infer_switch(TypeContext& context) {
  require_element(context.input(1), ElementType::boolean, "the predicate");
  context.outputs.assign(2, context.input(0));
}

// Its contents are left out, so that no pass takes a loop for a branch with a constant predicate.
void infer_loop_cond(TypeContext& context) {
  require_element(context.input(0), ElementType::boolean, "the predicate");
  context.add_output({ElementType::boolean, context.input(0).shape});
}

void infer_merge(TypeContext& context) {
  TensorType type{context.input(0).element, context.input(0).shape};
  for (int index = 1; index < context.input_count(); ++index) {
    require_element(context.input(index), type.element, "each input");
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
    .name = "Enter", .default_attributes = defaults_of<EnterAttributes>, .infer = infer_same};
const Op ops::exit = {.name = "Exit", .infer = infer_same};
const Op ops::route = {.name = "Switch", .required_inputs = 2, .max_inputs = 2, .infer = infer_switch};
const Op ops::merge = {.name = "Merge",
                       .max_inputs = any_number,
                       .default_attributes = defaults_of<BackEdgeAttributes>,
                       .infer = infer_merge};
// Its consumer is out of sight, so it counts as an effect.
const Op ops::next_iteration = {.name = "NextIteration",
                                .default_attributes = defaults_of<BackEdgeAttributes>,
                                .infer = infer_same,
                                .has_effects = true};
const Op ops::loop_cond = {.name = "LoopCond", .infer = infer_loop_cond};

bool is_frame_op(const Node& node) {
  return node.is(ops::enter) || node.is(ops::exit) || node.is(ops::route) || node.is(ops::merge) ||
         node.is(ops::next_iteration) || node.is(ops::loop_cond);
}

void register_frame_ops(OpList& list) {
  list.insert(list.end(),
              {&ops::enter, &ops::exit, &ops::route, &ops::merge, &ops::next_iteration, &ops::loop_cond});
}

}  // namespace graphmill
