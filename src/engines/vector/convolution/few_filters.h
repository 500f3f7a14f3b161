// The leaf loop for so few filters that a panel's lanes would be mostly padding. Its lanes lie along the sum
// instead, and are added up at the end.
#pragma once

#include "engines/vector/matrix/panel_matmul.h"

namespace graphmill::vector {

// `weights` is [filter, tap, depth]. A sum's order depends on neither its row nor the number of rows.
using MultiplyFewFilters = void (*)(const LeftRows& left, const float* weights, int64_t filters,
                                    const Destination& destination);

MultiplyFewFilters best_few_filters_leaf();

}  // namespace graphmill::vector
