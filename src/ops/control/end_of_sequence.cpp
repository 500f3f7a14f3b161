#include "ops/control/end_of_sequence.h"

#include "ir/kernel_context.h"
#include "ops/common/type_rules.h"
#include "ops/control/branching.h"

namespace graphmill {
namespace {

void infer_end(TypeContext& context) {
  require_element(context.input(0), ElementType::boolean, "the flag");
  context.add_output({ElementType::boolean, Dims{}});
}

void run_end(KernelContext& context) {
  if (holds(context.input(0))) fail(ErrorKind::end_of_data, "the data is exhausted");
  *context.output().as<bool>() = true;
}

}  // namespace

const Op ops::end_of_sequence = {.name = "EndOfSequence",
                                 .summary =
                                     "Ends the run if GetNext's last output is true. Readers of its other "
                                     "outputs must run after this node.",
                                 .inputs = "is_exhausted",
                                 .infer = infer_end,
                                 .kernel = run_end,
                                 .has_effects = true,
                                 .is_gate = true};

void register_end_of_sequence_ops(OpList& list) {
  list.push_back(&ops::end_of_sequence);
}

}  // namespace graphmill
