// The dataset that sorts elements into groups, as bucketing by length does.
#pragma once

#include "ir/op.h"

namespace graphmill::ops {

extern const Op group_dataset;

}  // namespace graphmill::ops
