// The "integer-gemm" family. A block of output pixels gets its windows copied into rows, unless the input has
// that form already, and is then multiplied by one panel of filters after another.
#include <cstring>

#include "engines/vector/integer/integer_layer.h"

namespace graphmill::vector {
namespace {

// The rows of a block lie too far apart for the processor to fetch them by itself.
void prefetch_block(const IntegerDestination& destination, Range rows, Range filters) {
  const auto prefetch = [&](const void* tensor, ElementType type) {
    const int64_t size = is_byte(type) ? 1 : 4;
    for (int64_t row = rows.first; row < rows.end; ++row) {
      const Byte* line = static_cast<const Byte*>(tensor) + row * destination.stride * size;
      for (int64_t byte = filters.first * size; byte < filters.end * size; byte += 64)
        __builtin_prefetch(line + byte, 0, 2);
    }
    // Otherwise GCC takes the loops to have no effect.
    asm volatile("");
  };
  prefetch(destination.output, destination.steps.output.type);
  if (destination.residual != nullptr && destination.residual != destination.output)
    prefetch(destination.residual, destination.steps.residual.type);
}

// The short runs of a first layer take less time than a call.
inline void copy_run(const Byte* source, int64_t count, Byte* target) {
  const auto copy_ends = [&](auto size) {
    std::memcpy(target, source, size);
    std::memcpy(target + count - size, source + count - size, size);
  };
  if (count >= 16 && count <= 32) return copy_ends(std::integral_constant<int64_t, 16>());
  if (count >= 8 && count < 16) return copy_ends(std::integral_constant<int64_t, 8>());
  std::memcpy(target, source, count);
}

class IntegerGemmKernel final : public Kernel {
 public:
  IntegerGemmKernel(const IntegerFilters& filters, bool is_dense, Packer& packer)
      : is_dense_(is_dense),
        groups_(filters.groups),
        channels_(filters.channels),
        columns_(filters.count / filters.groups),
        depth_(filters.channels * filters.taps),
        words_(divide_up(depth_, leaf_.values_per_word)),
        group_words_(words_ * round_up(columns_, leaf_.lanes)),
        byte_stride_(round_up(depth_, 64)),
        word_stride_(byte_stride_ * 4 / leaf_.values_per_word),
        terms_(filters, packer),
        needs_row_sums_(terms_.has_zero_points()),
        panels_(packer.pack(groups_ * group_words_ * sizeof(int32_t),
                            [&](void* memory) { pack(filters, static_cast<Byte*>(memory)); })) {}

  size_t scratch_bytes(const KernelContext& context) const override {
    return context.workers->count() * slot_bytes();
  }

  void run(KernelContext& context) const override {
    const ImageGeometry geometry = layer_geometry(context, is_dense_);
    const IntegerDestination destination = layer_destination(context);
    const int64_t rows = geometry.output_pixels();
    const int threads = threads_for(rows * groups_ * columns_ * words_, context.workers->count());
    // Threads share the smaller of the two operands, and each reads its own part of the larger.
    const int64_t chunks = divide_up(columns_, block_columns);
    const int64_t parts = columns_ > rows ? std::min<int64_t>(threads, chunks) : 1;
    const int64_t blocks = std::min(rows, round_up(divide_up(rows, block_rows), divide_up(threads, parts)));
    run_tasks(*context.workers, threads, groups_ * parts * blocks, [&](int64_t task, int slot) {
      multiply_block(geometry, context.input(0).as<Byte>(), task / blocks / parts,
                     share_of(rows, blocks, task % blocks), share_of(chunks, parts, task / blocks % parts),
                     destination, reinterpret_cast<Byte*>(context.scratch) + slot * slot_bytes());
    });
  }

 private:
  // The rows of a block as bytes, and then as words.
  size_t slot_bytes() const { return block_rows * (byte_stride_ + word_stride_); }

  // The depth runs over [tap, channel], as channels-last images are read.
  void pack(const IntegerFilters& filters, Byte* target) const {
    std::memset(target, 0, groups_ * group_words_ * sizeof(int32_t));
    const int64_t value_bytes = 4 / leaf_.values_per_word;
    for (int64_t group = 0; group < groups_; ++group) {
      for (int64_t first = 0; first < columns_; first += leaf_.panel_width) {
        const int64_t count = std::min(leaf_.panel_width, columns_ - first);
        Byte* panel = target + (group * group_words_ + first * words_) * 4;
        for (int64_t index = 0; index < depth_; ++index) {
          Byte* value = panel + index / leaf_.values_per_word * round_up(count, leaf_.lanes) * 4 +
                        index % leaf_.values_per_word * value_bytes;
          const int64_t channel = index % channels_;
          const int64_t tap = index / channels_;
          for (int64_t column = first; column < first + count; ++column, value += 4) {
            const int weight = filters.weight(group * columns_ + column, channel, tap);
            for (int64_t byte = 0; byte < value_bytes; ++byte) value[byte] = weight >> (8 * byte);
          }
        }
      }
    }
  }

  // Padding holds the zero point, which stands for 0.
  void copy_windows(const ImageGeometry& geometry, const Byte* input, Range rows, int padding,
                    Byte* target) const {
    // Copies, since a store of bytes makes the compiler read everything else again.
    const ImageAxis down = geometry.down;
    const ImageAxis across = geometry.across;
    const int64_t channels = channels_;
    const int64_t pixel_bytes = groups_ * channels;
    const int64_t tap_step = across.dilation * pixel_bytes;
    const int64_t line_step = down.dilation * across.input * pixel_bytes;
    PixelWalk walk(geometry, rows.first);
    for (int64_t row = 0; row < rows.size(); ++row, walk.next(), target += byte_stride_) {
      const Range lines = down.taps_inside(walk.y);
      const Range taps = across.taps_inside(walk.x);
      if (lines.size() * taps.size() * channels != depth_) std::memset(target, padding, depth_);
      const int64_t run = tap_step == channels ? taps.size() : 1;
      const int64_t corner = walk.input_pixel(down.source(walk.y, 0), across.source(walk.x, 0)) * pixel_bytes;
      for (int64_t line = lines.first; line < lines.end; ++line) {
        for (int64_t tap = taps.first; tap < taps.end; tap += run) {
          copy_run(input + (corner + line * line_step + tap * tap_step), run * channels,
                   target + (line * across.window + tap) * channels);
        }
      }
    }
  }

  WordRows left_rows(const ImageGeometry& geometry, const Byte* input, Range rows,
                     const Quantisation& quantisation, Byte* scratch, int32_t* row_sums) const {
    const auto is_pointwise = [](const ImageAxis& axis) {
      return axis.window == 1 && axis.stride == 1 && axis.input == axis.output;
    };
    const int flip = sign_flip(quantisation.type);
    const bool bytes_will_do = leaf_.values_per_word == 4 && flip == 0 && !needs_row_sums_;
    WordRows left{scratch, byte_stride_, rows.size(), words_};
    if (is_pointwise(geometry.down) && is_pointwise(geometry.across) &&
        depth_ % (bytes_will_do ? 4 : 64) == 0) {
      left.stride = groups_ * channels_;
      left.data = input + rows.first * left.stride;
    } else {
      // What lies beyond the depth in a row's last word meets weights of zero.
      copy_windows(geometry, input, rows, static_cast<int>(quantisation.zero), scratch);
    }
    if (bytes_will_do) return left;
    Byte* words = scratch + block_rows * byte_stride_;
    for (int64_t row = 0; row < rows.size(); ++row)
      row_sums[row] = leaf_.widen(left.data + row * left.stride, flip, depth_, words + row * word_stride_);
    return {words, word_stride_, rows.size(), words_};
  }

  void multiply_block(const ImageGeometry& geometry, const Byte* input, int64_t group, Range rows,
                      Range chunks, const IntegerDestination& destination, Byte* scratch) const {
    alignas(buffer_alignment) int32_t sums[block_rows * block_columns];
    int32_t row_sums[block_rows];
    const WordRows left =
        left_rows(geometry, input + group * channels_, rows, destination.input, scratch, row_sums);
    const int32_t* panels = static_cast<const int32_t*>(panels_.get()) + group * group_words_;
    const int64_t end = std::min(columns_, chunks.end * block_columns);
    for (int64_t first = chunks.first * block_columns; first < end; first += block_columns) {
      const int64_t last = std::min(end, first + block_columns);
      const Range filters{group * columns_ + first, group * columns_ + last};
      prefetch_block(destination, rows, filters);
      for (int64_t column = first; column < last; column += leaf_.panel_width) {
        const int64_t next = column + leaf_.panel_width;
        leaf_.multiply(left, panels + column * words_, std::min(next, last) - column,
                       panels + (next < end ? next : column) * words_, sums + (column - first));
      }
      loops_.finish(terms_.block(rows, filters, sums, needs_row_sums_ ? row_sums : nullptr), destination);
    }
    run_tail(destination, rows, {group * columns_ + chunks.first * block_columns, group * columns_ + end});
  }

  IntegerSums leaf_ = best_integer_sums();
  QuantisedLoops loops_ = best_quantised_loops();
  bool is_dense_;
  int64_t groups_;
  // These four are those of one group.
  int64_t channels_;
  int64_t columns_;
  int64_t depth_;
  int64_t words_;
  int64_t group_words_;
  // Between the rows of a block in scratch memory.
  int64_t byte_stride_;
  int64_t word_stride_;
  FilterTerms terms_;
  bool needs_row_sums_;
  std::shared_ptr<void> panels_;
};

}  // namespace

std::unique_ptr<Kernel> make_integer_gemm(const IntegerFilters& filters, bool is_dense, Packer& packer) {
  return std::make_unique<IntegerGemmKernel>(filters, is_dense, packer);
}

}  // namespace graphmill::vector
