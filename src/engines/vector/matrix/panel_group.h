// The leaf loop for a single row, which uses each weight once and so is bound by memory. It reads several
// panels side by side: each is one more stream for the processor to fetch ahead, and gives more sums to
// overlap. Each sum has the order that PanelMatmul gives it.
#pragma once

#include "engines/vector/matrix/panel_matmul.h"

namespace graphmill::vector {

// Neighbouring panels of full width.
struct PanelGroup {
  const float* data = nullptr;
  int64_t count = 0;
  // From one panel to the next.
  int64_t stride = 0;
};

void multiply_panel_group(const float* row, int64_t depth, const PanelGroup& panels,
                          const Destination& destination);

}  // namespace graphmill::vector
