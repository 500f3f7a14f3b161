// For an op of a framework that takes one rank where ours takes any.
#pragma once

#include "ops/common/type_rules.h"
#include "ops/compose/term.h"
#include "ops/control/requirements.h"

namespace graphmill::compose {

// x, whose rank is known from here on. Another rank is an error, at the latest when the node runs.
inline Term with_rank(Term x, int rank, std::string_view what) {
  require_rank(x->type(), rank, what);
  if (x->type().shape) return x;
  return x.apply(ops::require_shape, {x.sizes(counting(0, rank))},
                 RequirementAttributes{fmt::format("{} must have {} axes", what, rank)});
}

}  // namespace graphmill::compose
