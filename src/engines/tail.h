// The elementwise work that follows a matmul or a convolution in one step.
#pragma once

#include <cstdint>

namespace graphmill {

class Tail {
 public:
  virtual ~Tail() = default;

  // Takes a finished block of the kernel's output, while that is still in cache, and may overwrite it. Rows
  // are `stride` elements apart. Each element must come once after it gets its last value. Any thread may
  // call.
  virtual void finish(const void* block, std::int64_t stride, std::int64_t rows,
                      std::int64_t columns) const = 0;
};

}  // namespace graphmill
