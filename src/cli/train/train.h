// What the `train` verb reports.
#pragma once

#include "base/tensor.h"

namespace graphmill {

struct TrainingReport {
  // Of this command, and with those before the checkpoint that it went on from.
  int64_t steps = 0;
  int64_t total_steps = 0;
  std::string stopped_by;
  double seconds = 0;
  NamedTensors outputs;
};

}  // namespace graphmill
