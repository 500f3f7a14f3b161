#include "engines/vector/movement/strided_copy.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "engines/cache_sizes.h"
#include "engines/vector/loop_nest.h"

namespace graphmill::vector {
namespace {

struct BlockSizes {
  int64_t planes;
  int64_t rows;
  int64_t columns;
};

BlockSizes sizes_for(const CopyBlock& whole, bool transposes) {
  // A block and its transpose fit the first-level cache together.
  const int64_t area = std::max<int64_t>(
      1, (transposes ? machine_caches().first_level_budget() / 2 : copied_block_bytes) / whole.element_bytes);
  const int64_t side = std::max<int64_t>(32, 64 / whole.element_bytes);
  // Where one side is short, the other grows to fill the block. A short remainder is not worth a block.
  const auto beside = [&](int64_t other, int64_t size) {
    const int64_t fitting =
        transposes ? std::max(side, area / other / side * side) : std::max<int64_t>(1, area / other);
    return size < fitting + (fitting / 2) ? size : fitting;
  };
  const int64_t columns = beside(transposes ? std::min(whole.rows.size, side) : 1, whole.columns.size);
  const int64_t rows = beside(columns, whole.rows.size);
  return {std::clamp<int64_t>(area / (rows * columns), 1, whole.planes.size), rows, columns};
}

// Takes the innermost digit off a block's number.
int64_t take_digit(int64_t& number, int64_t base) {
  if (base == 1) return 0;
  const int64_t digit = number % base;
  number /= base;
  return digit;
}

void copy_in_blocks(Workers* workers, const CopyBlock& whole, std::span<const CopyAxis> outer,
                    bool transposes) {
  const BlockSizes sizes = sizes_for(whole, transposes);
  const auto parts_of = [](const CopyAxis& axis, int64_t size) { return (axis.size + size - 1) / size; };
  const BlockSizes parts = {parts_of(whole.planes, sizes.planes), parts_of(whole.rows, sizes.rows),
                            parts_of(whole.columns, sizes.columns)};
  const auto copy_blocks = [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      CopyBlock block = whole;
      int64_t number = index;
      const auto advance = [&](const CopyAxis& axis, int64_t steps) {
        block.source += steps * axis.source_step;
        block.target += steps * axis.target_step;
      };
      const auto narrow = [&](CopyAxis& axis, int64_t size, int64_t count) {
        const int64_t first = take_digit(number, count) * size;
        advance(axis, first);
        axis.size = std::min(size, axis.size - first);
      };
      narrow(block.columns, sizes.columns, parts.columns);
      narrow(block.rows, sizes.rows, parts.rows);
      narrow(block.planes, sizes.planes, parts.planes);
      for (auto axis = outer.rbegin(); axis != outer.rend(); ++axis)
        advance(*axis, take_digit(number, axis->size));
      copy_block(block);
    }
  };
  int64_t blocks = parts.planes * parts.rows * parts.columns;
  for (const CopyAxis& axis : outer) blocks *= axis.size;
  if (workers == nullptr) return copy_blocks(0, blocks);
  const int64_t elements = sizes.planes * sizes.rows * sizes.columns;
  const bool has_runs = whole.columns.source_step == whole.element_bytes;
  for_each_range(*workers, blocks, cost_of_copying(elements * whole.element_bytes) * (has_runs ? 1 : 2),
                 copy_blocks);
}

}  // namespace

StridedCopy::StridedCopy(ElementType type, const Shape& shape, const Shape& source_strides,
                         const Shape& target_strides)
    : StridedCopy(type) {
  for (size_t axis = 0; axis < shape.size(); ++axis)
    add_axis(shape[axis], source_strides[axis], target_strides[axis]);
}

void StridedCopy::add_axis(int64_t size, int64_t source_stride, int64_t target_stride) {
  elements_ *= size;
  if (size == 1 || elements_ == 0) return;
  CopyAxis axis = {size, source_stride * element_bytes_, target_stride * element_bytes_};
  if (axes_.empty() || axes_.back().source_step != axis.source_step * size ||
      axes_.back().target_step != axis.target_step * size)
    return axes_.push_back(axis);
  axis.size *= axes_.back().size;
  axes_.back() = axis;
}

void StridedCopy::run(Workers* workers, const void* source, void* target) const {
  if (elements_ == 0) return;
  Axes axes = axes_;
  const auto take_inner = [&] {
    if (axes.empty()) return CopyAxis();
    const CopyAxis inner = axes.back();
    axes.pop_back();
    return inner;
  };
  CopyBlock whole = {.source = static_cast<const std::byte*>(source),
                     .target = static_cast<std::byte*>(target),
                     .element_bytes = element_bytes_,
                     .columns = take_inner()};
  const auto is_consecutive = [&](const CopyAxis& axis) { return axis.source_step == whole.element_bytes; };
  // A few elements that stay together move as one, if all of them lie at multiples of their size.
  if (const int64_t run = whole.columns.size * element_bytes_;
      run <= 8 && std::has_single_bit(static_cast<size_t>(run)) && is_consecutive(whole.columns) &&
      whole.columns.target_step == element_bytes_) {
    auto bits = reinterpret_cast<std::uintptr_t>(source) | reinterpret_cast<std::uintptr_t>(target);
    for (const CopyAxis& axis : axes) bits |= axis.source_step | axis.target_step;
    if (bits % run == 0) {
      whole.element_bytes = run;
      whole.columns = take_inner();
    }
  }
  // Lines that are read whole, or reversed, or repeated, need no partner.
  const bool has_lines = std::abs(whole.columns.source_step) <= whole.element_bytes &&
                         (whole.columns.size > 4 || is_consecutive(whole.columns));
  const auto partner = has_lines ? axes.end() : std::ranges::find_if(axes, is_consecutive);
  const bool transposes = partner != axes.end();
  if (transposes) std::rotate(partner, partner + 1, axes.end());
  whole.rows = take_inner();
  whole.planes = take_inner();
  if (axes.empty() && elements_ * element_bytes_ <= copied_block_bytes) return copy_block(whole);
  copy_in_blocks(workers, whole, axes, transposes);
}

void fill_elements(Workers* workers, ElementType type, const void* element, void* target, int64_t count) {
  StridedCopy copy(type);
  copy.add_axis(count, 0, 1);
  copy.run(workers, element, target);
}

void copy_whole(Workers& workers, const TensorView& source, const TensorView& target) {
  if (source.data == target.data) return;
  const auto bytes = static_cast<int64_t>(source.bytes());
  constexpr int64_t line = buffer_alignment;
  for_each_range(workers, (bytes + line - 1) / line, cost_of_copying(line), [&](int64_t begin, int64_t end) {
    std::copy(source.as<std::byte>() + (begin * line), source.as<std::byte>() + std::min(bytes, end * line),
              target.as<std::byte>() + (begin * line));
  });
}

}  // namespace graphmill::vector
