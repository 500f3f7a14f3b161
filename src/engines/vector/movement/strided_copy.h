// The copy that every op comes down to whose elements' places follow from shapes alone.
#pragma once

#include "base/tensor.h"
#include "base/workers.h"
#include "engines/vector/movement/copy_loops.h"

namespace graphmill::vector {

// About so many bytes are copied at a time. It is little enough to stay in the cache.
constexpr int64_t copied_block_bytes = 32768;

// As for_each_range's item cost.
constexpr int64_t cost_of_copying(int64_t bytes) {
  return (bytes + 3) / 4;
}

class StridedCopy {
 public:
  explicit StridedCopy(ElementType type) : element_bytes_(static_cast<int64_t>(size_of(type))) {}
  StridedCopy(ElementType type, const Shape& shape, const Shape& source_strides, const Shape& target_strides);

  // Adds an axis inside those so far, with strides in elements. The target's should fall.
  void add_axis(int64_t size, int64_t source_stride, int64_t target_stride);

  // Without workers, it runs on the calling thread.
  void run(Workers* workers, const void* source, void* target) const;

 private:
  using Axes = absl::InlinedVector<CopyAxis, 8>;

  int64_t element_bytes_;
  int64_t elements_ = 1;
  Axes axes_;
};

// Without workers, it runs on the calling thread.
void fill_elements(Workers* workers, ElementType type, const void* element, void* target, int64_t count);

// Does nothing where the target is the source.
void copy_whole(Workers& workers, const TensorView& source, const TensorView& target);

}  // namespace graphmill::vector
