#include "engines/vector/broadcast.h"

#include <algorithm>
#include <cstring>
#include <optional>

namespace graphmill::vector {
namespace {

// Rows shorter than this would waste lanes and calls, so several are joined into one run.
constexpr int64_t shortest_lone_row = 128;
// Ranges start at multiples of this many floats, so that threads share few cache lines.
constexpr int64_t range_granule = buffer_alignment / sizeof(float);

// An input that broadcasts along some axes. It sees the output as planes of rows of columns.
class BroadcastInput {
 public:
  BroadcastInput(const TensorView& input, const TensorView& output)
      : data_(input.as<std::byte>()),
        element_bytes_(static_cast<int64_t>(size_of(input.type))),
        planes_(broadcast_loops(output.shape, output.rank(), std::array{&input.shape})),
        columns_(planes_.take_inner()),
        rows_(planes_.take_inner()) {}

  // Goes to an element of the output, and says how long a run from there can be.
  int64_t seek(int64_t position) {
    const int64_t plane_size = rows_.size * columns_.size;
    if (position < plane_start_ || position >= plane_start_ + plane_size) {
      const int64_t plane = position / plane_size;
      plane_start_ = plane * plane_size;
      plane_ = data_ + planes_.offsets_at(plane)[0] * element_bytes_;
    }
    const int64_t in_plane = position - plane_start_;
    row_ = plane_ + in_plane / columns_.size * row_bytes();
    column_ = in_plane % columns_.size;
    return joins_rows() ? std::min(plane_size - in_plane, longest_tile) : columns_.size - column_;
  }

  Run read(int64_t count) {
    if (!joins_rows()) return {row_ + (repeats() ? 0 : column_ * element_bytes_), repeats()};
    // Where every row is the same, as with a bias for each channel, one expansion serves all runs.
    if (row_ != expanded_row_) expanded_count_ = 0;
    expanded_row_ = row_;
    if (expanded_count_ < column_ + count) expand_to(column_ + count);
    return {expansion_ + column_ * element_bytes_};
  }

 private:
  using Quad = std::array<float, 4>;

  bool joins_rows() const { return columns_.size < shortest_lone_row; }
  bool repeats() const { return columns_.strides[0] == 0; }
  int64_t row_bytes() const { return rows_.strides[0] * element_bytes_; }

  // Spells out whole rows.
  void expand_to(int64_t count) {
    const int64_t bytes = columns_.size * element_bytes_;
    const int64_t step = row_bytes();
    const std::byte* source = row_ + expanded_count_ / columns_.size * step;
    std::byte* target = expansion_ + expanded_count_ * element_bytes_;
    for (const std::byte* end = expansion_ + count * element_bytes_; target < end; target += bytes) {
      if (!repeats()) {
        std::memcpy(target, source, bytes);
      } else if (element_bytes_ == 1) {
        std::fill_n(target, bytes, *source);
      } else {
        fill_floats(target, bytes, *reinterpret_cast<const float*>(source));
      }
      source += step;
    }
    expanded_count_ = (target - expansion_) / element_bytes_;
  }

  // Writes up to one Quad too far, which the next row or the slack absorbs.
  static void fill_floats(std::byte* target, int64_t bytes, float value) {
    const Quad quad{value, value, value, value};
    for (int64_t done = 0; done < bytes; done += sizeof(Quad))
      std::memcpy(target + done, &quad, sizeof(Quad));
  }

  const std::byte* data_;
  int64_t element_bytes_;
  LoopNest planes_;
  Loop columns_;
  Loop rows_;
  int64_t plane_start_ = 0;
  const std::byte* plane_ = data_;
  const std::byte* row_ = nullptr;
  int64_t column_ = 0;
  const std::byte* expanded_row_ = nullptr;
  int64_t expanded_count_ = 0;
  // A run may start and end in the middle of a row.
  alignas(buffer_alignment) std::byte
      expansion_[(longest_tile + 2 * shortest_lone_row) * sizeof(float) + sizeof(Quad)];
};

// An input over one thread's range of the output.
class InputReader {
 public:
  void open(const TensorView& input, const TensorView& output, int64_t output_size) {
    const int64_t size = input.size();
    data_ = input.as<std::byte>();
    step_ = size == 1 ? 0 : static_cast<int64_t>(size_of(input.type));
    if (size != 1 && size != output_size) broadcast_.emplace(input, output);
  }

  int64_t seek(int64_t position, int64_t maximum) {
    return broadcast_ ? std::min(maximum, broadcast_->seek(position)) : maximum;
  }
  Run read(int64_t position, int64_t count) {
    return broadcast_ ? broadcast_->read(count) : Run{data_ + position * step_, step_ == 0};
  }

 private:
  const std::byte* data_;
  int64_t step_;
  std::optional<BroadcastInput> broadcast_;
};

// Setting up readers would take longer than the work on a small output, which is often one run anyway.
bool cover_in_one_run(std::span<const TensorView* const> inputs, const TensorView& output, int64_t count,
                      RunBody body) {
  Runs runs;
  for (size_t operand = 0; operand < inputs.size(); ++operand) {
    const int64_t size = inputs[operand]->shape.empty() ? 1 : inputs[operand]->size();
    if (size != 1 && size != count) return false;
    runs[operand] = {inputs[operand]->data, size == 1};
  }
  body(runs, output.as<float>(), count);
  return true;
}

}  // namespace

void for_each_broadcast_run(Workers& workers, std::span<const TensorView* const> inputs,
                            const TensorView& output, RunBody body, RunWork work) {
  const int64_t size = output.size();
  if (size <= longest_tile && cover_in_one_run(inputs, output, size, body)) return;
  const int64_t longest_run = work.needs_tiles ? longest_tile : size;
  const int64_t granules = (size + range_granule - 1) / range_granule;
  for_each_range(workers, granules, range_granule * work.operations, [&](int64_t begin, int64_t end) {
    std::array<InputReader, max_run_operands> readers;
    for (size_t index = 0; index < inputs.size(); ++index) readers[index].open(*inputs[index], output, size);
    const int64_t last = std::min(end * range_granule, size);
    Runs runs;
    for (int64_t position = begin * range_granule; position < last;) {
      int64_t count = std::min(last - position, longest_run);
      for (size_t index = 0; index < inputs.size(); ++index) count = readers[index].seek(position, count);
      for (size_t index = 0; index < inputs.size(); ++index)
        runs[index] = readers[index].read(position, count);
      body(runs, output.as<float>() + position, count);
      position += count;
    }
  });
}

}  // namespace graphmill::vector
