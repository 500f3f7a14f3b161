#include "ops/common/strided_walk.h"

#include <algorithm>
#include <cstring>

#include "base/pacer.h"

namespace graphmill {
namespace {

constexpr int64_t fill_block_bytes = 64;

// Writes blocks of a fixed size, which take a few vector moves. The last overlaps the one before it.
template <int64_t Size>
void fill_row(const std::byte* element, std::byte* target, int64_t bytes) {
  std::byte block[fill_block_bytes];
  for (int64_t done = 0; done < fill_block_bytes; done += Size) std::memcpy(block + done, element, Size);
  for (int64_t done = 0; done < bytes; done += fill_block_bytes)
    std::memcpy(target + std::min(done, bytes - fill_block_bytes), block, fill_block_bytes);
}

}  // namespace

StridedWalk::StridedWalk(const Shape& shape, std::span<const Shape> operand_strides) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Offsets strides = {};
    for (size_t operand = 0; operand < operand_strides.size(); ++operand) {
      strides.at(operand) = operand_strides[operand][axis];
    }
    add_axis(shape[axis], strides);
  }
}

void StridedWalk::add_axis(int64_t size, const Offsets& strides) {
  empty_ = empty_ || size == 0;
  if (size == 1 || empty_) return;
  bool contiguous = true;
  for (int operand = 0; operand < max_operands; ++operand) {
    contiguous = contiguous && row_.strides[operand] == strides[operand] * size;
  }
  if (contiguous || row_.size == 1) {
    row_ = {row_.size * size, strides};
  } else {
    outer_.push_back(row_);
    row_ = {size, strides};
  }
}

void StridedWalk::for_each_row(absl::FunctionRef<void(int64_t, const Offsets&)> visit) const {
  if (empty_) return;
  // The axis next to the rows has a loop of its own, since rows may be short.
  const Axis inner = outer_.empty() ? Axis() : outer_.back();
  absl::InlinedVector<int64_t, 16> index(outer_.empty() ? 0 : outer_.size() - 1);
  Offsets offsets = {};
  const auto advance = [&] {
    for (size_t axis = index.size(); axis-- > 0;) {
      const bool wraps = ++index[axis] == outer_[axis].size;
      const int64_t steps = wraps ? 1 - outer_[axis].size : 1;
      for (int operand = 0; operand < max_operands; ++operand) {
        offsets[operand] += steps * outer_[axis].strides[operand];
      }
      if (!wraps) return true;
      index[axis] = 0;
    }
    return false;
  };
  int64_t position = 0;
  Pacer pacer;
  do {
    for (int64_t row = 0; row < inner.size; ++row, position += row_.size) {
      pacer.count(row_.size);
      visit(position, {offsets[0] + (row * inner.strides[0]), offsets[1] + (row * inner.strides[1]),
                       offsets[2] + (row * inner.strides[2])});
    }
  } while (advance());
}

Shape broadcast_strides(const Shape& shape, size_t rank) {
  Shape strides = strides_of(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - shape.size(), 0);
  return strides;
}

void copy_along(const StridedWalk& walk, ElementType type, const void* source, void* target) {
  with_element_size(type, [&](auto size) {
    const int64_t length = walk.row_length();
    const int64_t source_step = walk.row_strides()[0] * size;
    const int64_t target_step = walk.row_strides()[1] * size;
    // A call of memcpy costs as much as a few moves.
    const bool is_one_copy = source_step == size && target_step == size && length > 4;
    const bool is_fill = source_step == 0 && target_step == size && length * size >= fill_block_bytes;
    walk.for_each_row([=](int64_t, const StridedWalk::Offsets& offsets) {
      const std::byte* from = static_cast<const std::byte*>(source) + (offsets[0] * size);
      std::byte* to = static_cast<std::byte*>(target) + (offsets[1] * size);
      if (is_one_copy) {
        std::memcpy(to, from, length * size);
        return;
      }
      if (is_fill) return fill_row<decltype(size)::value>(from, to, length * size);
      // Copies, which the compiler knows that no store can change.
      const int64_t from_step = source_step;
      const int64_t to_step = target_step;
      for (int64_t left = length; left > 0; --left, from += from_step, to += to_step)
        std::memcpy(to, from, size);
    });
  });
}

void copy_region(const TensorView& source, const StridedRegion& region, const TensorView& target) {
  const StridedWalk walk(region.shape, std::array{region.strides, strides_of(region.shape)});
  copy_along(walk, source.type, address_of(source, region.offset), target.data);
}

void fill_with(const void* element, const TensorView& target) {
  // Zeros above all, for which the C library has the widest stores.
  const std::span bytes(static_cast<const unsigned char*>(element), size_of(target.type));
  constexpr size_t longest_unpaced = 1 << 26;
  if (target.size() > 0 && target.bytes() <= longest_unpaced &&
      std::ranges::count(bytes, bytes.front()) == std::ssize(bytes)) {
    std::memset(target.data, bytes.front(), target.bytes());
    return;
  }
  StridedWalk walk;
  walk.add_axis(target.size(), {0, 1});
  copy_along(walk, target.type, element, target.data);
}

}  // namespace graphmill
