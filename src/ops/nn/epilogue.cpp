#include "ops/nn/epilogue.h"

#include "ops/common/type_rules.h"

namespace graphmill {

Dim check_bias(const TypeContext& context, const Dim& channels) {
  if (!context.has_input(bias_input)) return channels;
  const TensorType& bias = context.input(bias_input);
  require_element(bias, context.input(0).element, "the bias");
  require_rank(bias, 1, "the bias");
  return bias.shape ? require_equal(bias.dim(0), channels, "the length of the bias") : channels;
}

void check_residual(const TypeContext& context, const TensorType& output) {
  if (context.has_input(residual_input) && contradict(context.input(residual_input), output)) {
    fail(ErrorKind::bad_model, "the residual must be {}, but is {}", to_string(output),
         to_string(context.input(residual_input)));
  }
}

}  // namespace graphmill
