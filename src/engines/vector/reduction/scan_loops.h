// The innermost loops of running sums and products.
#pragma once

#include "engines/vector/reduction/lines.h"
#include "ops/reduction/reduction.h"

namespace graphmill::vector {

// The target has the source's layout, and may be the source.
using ScanLoop = void (*)(const LineGroup& lines, CumSumAttributes attributes);

// For a sum or a product. Null where the type has none.
ScanLoop scan_loop_for(Reduction reduction, ElementType type);

}  // namespace graphmill::vector
