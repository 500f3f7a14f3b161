// The op that follows each read from a dataset, and ends the run when the data is exhausted.
#pragma once

#include "ir/op.h"

namespace graphmill {

namespace ops {
extern const Op end_of_sequence;
}  // namespace ops

void register_end_of_sequence_ops(OpList& list);

}  // namespace graphmill
