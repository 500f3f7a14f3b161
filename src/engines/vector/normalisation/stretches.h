// Shares out the rows of a step whose parameters broadcast over them.
#pragma once

#include <algorithm>

#include "engines/tail.h"
#include "engines/vector/loop_nest.h"
#include "engines/vector/normalisation/normalisation_loops.h"
#include "ir/kernel_context.h"

namespace graphmill::vector {

// The trips of `outer` times `inner` are the rows of input 0 and of the output.
struct RowLoops {
  LoopNest outer;
  Loop inner;
  int64_t columns;

  // For the rows along the axes from `axis` on.
  static RowLoops over(const Shape& shape, int axis, std::span<const Shape* const> parameters) {
    RowLoops loops = {.outer = broadcast_loops(shape, axis, parameters),
                      .columns = element_count(std::span(shape).subspan(axis))};
    loops.inner = loops.outer.take_inner();
    return loops;
  }
};

// Covers the rows with calls of body(block, its first row, the parameters' offsets), and hands each block to
// the step's tail. Within a block each parameter advances by its stride in `inner`. `element_cost` is in
// float additions.
template <typename T, typename Body>
void for_each_stretch(const KernelContext& context, const RowLoops& loops, int64_t element_cost,
                      const Body& body) {
  // What a tail finds in the first-level cache.
  constexpr int64_t tail_elements = 4096;
  const int64_t columns = loops.columns;
  const int64_t rows = context.output().size() / columns;
  const int64_t longest = context.tail != nullptr ? std::max<int64_t>(1, tail_elements / columns) : rows;
  for_each_range(*context.workers, rows, columns * element_cost, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end;) {
      const int64_t done = row % loops.inner.size;
      Offsets offsets = loops.outer.offsets_at(row / loops.inner.size);
      for (size_t tensor = 0; tensor < offsets.size(); ++tensor)
        offsets[tensor] += done * loops.inner.strides[tensor];
      const RowBlock<T> block = {.source = context.input(0).as<T>() + (row * columns),
                                 .target = context.output().as<T>() + (row * columns),
                                 .rows = std::min({loops.inner.size - done, end - row, longest}),
                                 .columns = columns};
      body(block, row, offsets);
      if (context.tail != nullptr) context.tail->finish(block.target, columns, block.rows, columns);
      row += block.rows;
    }
  });
}

}  // namespace graphmill::vector
