// How the weights of a matmul or a convolution belong to the channels of its result.
#pragma once

#include <cstdint>

namespace graphmill {

// The weights lie as [groups, any, channels / groups, run].
struct WeightedSum {
  // Of the result. A negative one counts from the end.
  int channel_axis = -1;
  int64_t groups = 1;
  int64_t run = 1;
  // Whether the op adds input 2, if it is given, to each channel.
  bool takes_bias = false;
};

}  // namespace graphmill
