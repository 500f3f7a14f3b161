#include "passes/pass.h"

namespace graphmill {
namespace {

bool refresh_types(Node& node, Rewriter& rewriter) {
  return node.input_count() > 0 && rewriter.update_types(node);
}

}  // namespace

const Pass passes::infer_shapes = {.name = "infer-shapes", .rewrite = refresh_types};

}  // namespace graphmill
