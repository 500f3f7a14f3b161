// Ops that own subgraphs. A subgraph reads nothing but its parameters, though its types may name the symbols
// of the root graph. A parameter's type may be less precise than its argument's.
#pragma once

#include "ir/graph.h"

namespace graphmill {

struct SubgraphAttributes {
  std::vector<Subgraph> graphs;
  void visit(AttributeVisitor& visitor) { visitor.field("graphs", graphs); }
};

namespace ops {
// (condition, arguments...), named If, with the graphs {then, else}. The condition is one bool.
extern const Op if_else;
// (index, arguments...), named Case, with one graph for each branch. An index out of range takes the last.
extern const Op switch_case;
// (initial values..., captures...), named While, with the graphs {condition, body}. Both take all the inputs.
// The condition gives one bool. The body gives the next value of each initial value, and so does the node.
extern const Op while_loop;
// (limit, first count, initial values..., captures...), internal, named For, with the graph {body}, which
// takes all inputs but the limit. It runs once for each count below the limit, and gives the next value of
// each initial value. The node gives the count that it ends at, and then those values.
extern const Op for_loop;
// (arguments...), internal, with one graph that may hold frame ops and runs on the token interpreter.
extern const Op interpret;
}  // namespace ops

// Empty for other ops.
std::span<const Subgraph> subgraphs_of(const Node& node);
// Whether a For can count in this type: a scalar of int32 or int64.
bool is_counter(const TensorType& type);

void register_control_flow_ops(OpList& list);

}  // namespace graphmill
