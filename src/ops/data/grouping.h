// The dataset that sorts elements into groups, as bucketing by length does.
#pragma once

#include "ir/op.h"

namespace graphmill::ops {

// (dataset, capture count of the first function, of the second, captures...), DatasetAttributes. Its three
// functions give an element's key, the dataset for (key, group), and the size of a key's groups.
extern const Op group_dataset;

}  // namespace graphmill::ops
