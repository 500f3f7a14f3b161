// Small changes to a node. They turn a pattern that a pass knows into one that it must leave alone.
#pragma once

#include "random/builder.h"

namespace graphmill::random_graphs {

// Adds the node with one change to its op, its attributes or its inputs. Fails if the type rule does.
Node& add_mutant(Builder& builder, const Op& op, std::vector<Value*> inputs, Attributes attributes);
// With one field changed, where the op has any.
Attributes mutated(Dice& dice, const Op& op, const Attributes& attributes);
// Any elementwise op that takes so many inputs.
const Op& elementwise_op(Dice& dice, int inputs);

}  // namespace graphmill::random_graphs
