#include "passes/pass.h"

namespace graphmill {

Stage simplify_and(const Stage& others) {
  Stage stage = {&passes::infer_shapes,           &passes::fold_shapes,
                 &passes::fold_constants,         &passes::canonicalise_reshapes,
                 &passes::remove_no_ops,          &passes::remove_casts,
                 &passes::remove_transposes,      &passes::lower_strided_slice,
                 &passes::resolve_broadcast_sums, &passes::refine_subgraphs};
  stage.insert(stage.end(), others.begin(), others.end());
  return stage;
}

}  // namespace graphmill
