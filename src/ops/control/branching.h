// What the plain kernels of If, Case and While share with the passes and the executor.
#pragma once

#include "ir/graph.h"

namespace graphmill {

// The kernel family under which subgraphs are compiled and run by the executor, in place of a plain kernel.
constexpr std::string_view subgraph_family = "subgraph";

// If, Case or While: the ops whose subgraphs are compiled.
bool is_structured(const Node& node);
// Whether the node, or one in its subgraphs, has effects besides those that any op with subgraphs claims.
bool touches_state(const Node& node);

// Both fail unless the tensor has one element. The selector is If's condition or Case's index.
bool holds(const TensorView& condition);
size_t chosen_branch(const TensorView& selector, size_t branches);

// The type without contents, evaluated if there are bindings. A size that comes out negative is unknown.
TensorType shape_under(const TensorType& type, const Bindings* bindings);
// Fails if the argument at this position cannot have the parameter's type.
void require_argument(const TensorType& argument, const TensorType& parameter, size_t position,
                      const Bindings* bindings);

}  // namespace graphmill
