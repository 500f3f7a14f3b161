#include "ops/control/refusal.h"

#include "ir/kernel_context.h"
#include "ops/control/branching.h"

namespace graphmill {
namespace {

void infer_refuse(TypeContext& context) {
  context.add_output(shape_under(context.attributes<RefusalAttributes>().type, context.bindings));
}

void run_refuse(KernelContext& context) {
  fail(ErrorKind::bad_input, "{}", context.attributes<RefusalAttributes>().message);
}

}  // namespace

constinit const Op ops::refuse = {
    .name = "Refuse",
    .summary = "Fails with the message. It stands in a branch for work that cannot be done.",
    .inputs = "",
    .default_attributes = defaults_of<RefusalAttributes>,
    .infer = infer_refuse,
    .kernel = run_refuse,
    .has_effects = true};

void register_refusal_ops(OpList& list) {
  list.push_back(&ops::refuse);
}

}  // namespace graphmill
