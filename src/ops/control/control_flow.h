// Ops that own subgraphs. A subgraph reads nothing but its parameters, though its types may name the symbols
// of the root graph. A parameter's type may be less precise than its argument's.
#pragma once

#include "ir/subgraphs.h"

namespace graphmill {

namespace ops {
extern const Op if_else;      // If
extern const Op switch_case;  // Case
extern const Op while_loop;   // While
extern const Op for_loop;     // For
extern const Op interpret;
}  // namespace ops

// Empty for other ops.
std::span<const Subgraph> subgraphs_of(const Node& node);
// Whether a For can count in this type: a scalar of int32 or int64.
bool is_counter(const TensorType& type);

void register_control_flow_ops(OpList& list);

}  // namespace graphmill
