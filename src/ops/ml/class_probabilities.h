// Turns the verdicts of one-against-one classifiers into probabilities of classes.
#pragma once

#include "ir/op.h"

namespace graphmill {

namespace ops {
extern const Op couple_pairs;
}  // namespace ops

void register_class_probability_ops(OpList& list);

}  // namespace graphmill
