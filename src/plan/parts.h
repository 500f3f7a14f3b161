// What the steps that only join or cut tensors mean: where each part lies in its whole.
#pragma once

#include "plan/program.h"

namespace graphmill {

struct Part {
  int slot = absent;
  // In elements, from the start of the whole.
  int64_t offset = 0;
  // 0 where the part is one dense block. Otherwise its rows along the last axis start this far apart.
  int64_t row_stride = 0;
};

struct Parts {
  // The output of a step that joins, or else its first input.
  int whole = absent;
  bool are_joined = false;
  // All that are not empty.
  std::vector<Part> list;
};

// For a Concat, a Split, a Slice, or a Gather of one index, whose shapes are static and whose parts are dense
// blocks or columns. Otherwise the list is empty. `values` has the slots' shapes and the constants' elements.
Parts parts_of(const Program& program, const Step& step, std::span<const TensorView> values);

}  // namespace graphmill
