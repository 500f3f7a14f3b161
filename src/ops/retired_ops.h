// Ops that a release had, and that have been merged into others since.
#pragma once

#include "ops/compose/term.h"

namespace graphmill {

struct RetiredOp {
  // Enough to read a node. It has no kernel.
  Op op;
  // Adds the nodes that do the same today, and returns a value for each output.
  std::vector<Value*> (*expand)(compose::Composer&, const std::vector<Value*>& inputs,
                                const Attributes&) = nullptr;
};

std::span<const RetiredOp> retired_ops();

}  // namespace graphmill
