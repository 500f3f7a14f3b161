// The op that follows each read from a dataset, and ends the run when the data is exhausted.
#pragma once

#include "ir/op.h"

namespace graphmill {

namespace ops {
// (is_exhausted): done, or an Error of the kind end_of_data. The flag is one bool, and the last output of the
// read. The read's other outputs hold nothing when it is set, so their consumers run after this node.
extern const Op end_of_sequence;
}  // namespace ops

void register_end_of_sequence_ops(OpList& list);

}  // namespace graphmill
