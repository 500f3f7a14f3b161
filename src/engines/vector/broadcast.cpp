#include "engines/vector/broadcast.h"

#include <algorithm>
#include <cstring>

namespace graphmill::vector {
namespace {

// Rows shorter than this would waste lanes and calls, so several are joined into one run.
constexpr int64_t shortest_lone_row = 128;
constexpr int64_t longest_joined_run = 1024;
// Ranges of long rows start at multiples of this many floats, so that threads share few cache lines.
constexpr int64_t range_granule = buffer_alignment / sizeof(float);

// Spells out an operand that is neither consecutive nor one element over the joined rows.
class Expansion {
 public:
  // Strides are in bytes. A column stride is zero or the element's size.
  const void* of(const std::byte* source, int64_t element_bytes, int64_t rows, int64_t row_stride,
                 int64_t columns, int64_t column_stride) {
    // Where every row is the same, as with a bias for each channel, the first expansion serves all runs.
    if (source == source_ && rows <= rows_) return bytes_;
    source_ = source;
    rows_ = rows;
    const int64_t row_bytes = columns * element_bytes;
    for (int64_t row = 0; row < rows; ++row, source += row_stride) {
      std::byte* target = bytes_ + row * row_bytes;
      if (column_stride != 0) {
        std::memcpy(target, source, row_bytes);
      } else if (element_bytes == 1) {
        std::fill_n(target, row_bytes, *source);
      } else {
        fill_floats(target, row_bytes, *reinterpret_cast<const float*>(source));
      }
    }
    return bytes_;
  }

 private:
  using Quad = std::array<float, 4>;

  // Writes up to one Quad too far, which the next row or the slack absorbs.
  static void fill_floats(std::byte* target, int64_t bytes, float value) {
    const Quad quad{value, value, value, value};
    for (int64_t done = 0; done < bytes; done += sizeof(Quad))
      std::memcpy(target + done, &quad, sizeof(Quad));
  }

  alignas(buffer_alignment) std::byte bytes_[longest_joined_run * sizeof(float) + sizeof(Quad)];
  const std::byte* source_ = nullptr;
  int64_t rows_ = 0;
};

// The output as planes of rows of columns.
class Broadcast {
 public:
  using Body = absl::FunctionRef<void(const Runs&, float*, int64_t)>;

  Broadcast(std::span<const TensorView* const> inputs, const TensorView& output)
      : operands_(static_cast<int>(inputs.size())), target_(output.as<float>()) {
    std::array<const Shape*, most_operands> shapes{};
    for (int operand = 0; operand < operands_; ++operand) {
      shapes[operand] = &inputs[operand]->shape;
      sources_[operand] = inputs[operand]->as<std::byte>();
      element_bytes_[operand] = static_cast<int64_t>(size_of(inputs[operand]->type));
    }
    planes_ = broadcast_loops(output.shape, output.rank(), {shapes.data(), inputs.size()});
    columns_ = planes_.take_inner();
    rows_ = planes_.take_inner();
  }

  int64_t columns() const { return columns_.size; }
  bool joins_rows() const { return columns_.size < shortest_lone_row && rows_.size > 1; }

  // Takes elements [begin, end) a row at a time.
  void cover_elements(int64_t begin, int64_t end, Body body) const {
    int64_t row = begin / columns_.size;
    int64_t column = begin % columns_.size;
    for (; begin < end; ++row, column = 0) {
      const int64_t count = std::min(columns_.size - column, end - begin);
      body(runs_at(row, column), target_ + begin, count);
      begin += count;
    }
  }

  // Takes rows [begin, end) several at a time.
  void cover_rows(int64_t begin, int64_t end, Body body) const {
    std::array<Expansion, most_operands> expansions;
    while (begin < end) {
      const int64_t rows =
          std::min({end - begin, rows_.size - begin % rows_.size, longest_joined_run / columns_.size});
      Runs runs = runs_at(begin, 0);
      for (int operand = 0; operand < operands_; ++operand) {
        const int64_t row_stride = rows_.strides[operand];
        const int64_t column_stride = columns_.strides[operand];
        if (row_stride == column_stride * columns_.size) continue;
        const int64_t bytes = element_bytes_[operand];
        runs[operand] = {expansions[operand].of(static_cast<const std::byte*>(runs[operand].data), bytes,
                                                rows, row_stride * bytes, columns_.size,
                                                column_stride * bytes)};
      }
      body(runs, target_ + begin * columns_.size, rows * columns_.size);
      begin += rows;
    }
  }

 private:
  // `row` counts through all planes.
  Runs runs_at(int64_t row, int64_t column) const {
    const Offsets plane = planes_.offsets_at(row / rows_.size);
    const int64_t row_in_plane = row % rows_.size;
    Runs runs;
    for (int operand = 0; operand < operands_; ++operand) {
      const int64_t offset =
          plane[operand] + row_in_plane * rows_.strides[operand] + column * columns_.strides[operand];
      runs[operand] = {sources_[operand] + offset * element_bytes_[operand], columns_.strides[operand] == 0};
    }
    return runs;
  }

  int operands_;
  float* target_;
  std::array<const std::byte*, most_operands> sources_{};
  Offsets element_bytes_{};
  LoopNest planes_;
  Loop rows_;
  Loop columns_;
};

// Setting up loops would take longer than the work on a small output, which is often one run anyway.
bool cover_in_one_run(std::span<const TensorView* const> inputs, const TensorView& output, int64_t count,
                      Broadcast::Body body) {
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
                            const TensorView& output, Broadcast::Body body) {
  const int64_t count = output.size();
  if (count <= longest_joined_run && cover_in_one_run(inputs, output, count, body)) return;
  const Broadcast broadcast(inputs, output);
  if (broadcast.joins_rows()) {
    for_each_range(workers, count / broadcast.columns(), broadcast.columns(),
                   [&](int64_t begin, int64_t end) { broadcast.cover_rows(begin, end, body); });
    return;
  }
  const int64_t granules = (count + range_granule - 1) / range_granule;
  for_each_range(workers, granules, range_granule, [&](int64_t begin, int64_t end) {
    broadcast.cover_elements(begin * range_granule, std::min(end * range_granule, count), body);
  });
}

}  // namespace graphmill::vector
