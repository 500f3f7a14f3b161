// fold-constants leaves 8-bit weights alone. Those that no integer product has taken become floats here.
#include "ir/evaluate.h"
#include "passes/common/quantised_values.h"
#include "passes/quantised/quantisation_passes.h"

namespace graphmill {
namespace {

bool expand(Node& node, Rewriter& rewriter) {
  if (!is_compressed_weights(node)) return false;
  const Tensor* scale = node.input(1).constant();
  const Tensor* zero = node.input(2).constant();
  if (scale == nullptr || zero == nullptr) return false;
  rewriter.replace(node,
                   rewriter.constant(evaluate(ops::dequantise, {*node.input(0).constant(), *scale, *zero})));
  return true;
}

}  // namespace

const Pass passes::expand_weights = {.name = "expand-weights", .rewrite = expand};

}  // namespace graphmill
