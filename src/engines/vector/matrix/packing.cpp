#include "engines/vector/matrix/packing.h"

#include <array>
#include <cstring>

#include "engines/vector/matrix/stacked_product.h"
#include "engines/vector/movement/copy_loops.h"

namespace graphmill::vector {
namespace {

// Every supported processor has vectors of four floats, so packing needs no dispatch.
using Quad = float __attribute__((vector_size(16)));

void transpose_quads(const float* source, int64_t stride, const std::array<float*, 4>& targets,
                     int64_t column) {
  // The rows need not be aligned.
  const auto load = [&](int row) {
    Quad quad;
    std::memcpy(&quad, source + row * stride, sizeof quad);
    return quad;
  };
  const auto store = [&](int row, Quad quad) { std::memcpy(targets[row] + column, &quad, sizeof quad); };
  const Quad upper_left = __builtin_shufflevector(load(0), load(1), 0, 4, 1, 5);
  const Quad upper_right = __builtin_shufflevector(load(0), load(1), 2, 6, 3, 7);
  const Quad lower_left = __builtin_shufflevector(load(2), load(3), 0, 4, 1, 5);
  const Quad lower_right = __builtin_shufflevector(load(2), load(3), 2, 6, 3, 7);
  store(0, __builtin_shufflevector(upper_left, lower_left, 0, 1, 4, 5));
  store(1, __builtin_shufflevector(upper_left, lower_left, 2, 3, 6, 7));
  store(2, __builtin_shufflevector(upper_right, lower_right, 0, 1, 4, 5));
  store(3, __builtin_shufflevector(upper_right, lower_right, 2, 3, 6, 7));
}

void transpose_panel(const float* source, int64_t stride, const PackedMatrix& panel) {
  constexpr int64_t bytes = sizeof(float);
  // Each band of the target stays in the first-level cache while it is filled.
  constexpr int64_t band = 64;
  const int64_t width = panel.padded_width(0);
  for (int64_t first = 0; first < panel.depth; first += band) {
    copy_block({.source = reinterpret_cast<const std::byte*>(source + first),
                .target = reinterpret_cast<std::byte*>(panel.data + first * width),
                .element_bytes = bytes,
                .rows = {std::min(band, panel.depth - first), bytes, width * bytes},
                .columns = {panel.columns, stride * bytes, bytes}});
  }
}

// Only the last panel has padding. Its products are thrown away, but stray denormals would slow them.
void clear_padding(const PackedMatrix& target) {
  if (target.columns % target.product.lanes == 0) return;
  const int64_t last = target.panels() - 1;
  std::fill_n(target.panel_data(last), target.depth * target.padded_width(last), 0.0F);
}

}  // namespace

void pack_rows(const float* source, int64_t stride, const PackedMatrix& target) {
  clear_padding(target);
  // A few rows at a time go to every panel, so that both sides are walked nearly in order.
  constexpr int64_t band = 16;
  for (int64_t first = 0; first < target.depth; first += band) {
    for (int64_t panel = 0; panel < target.panels(); ++panel) {
      const int64_t width = target.padded_width(panel);
      for (int64_t row = first; row < std::min(first + band, target.depth); ++row) {
        std::memcpy(target.panel_data(panel) + row * width,
                    source + row * stride + target.first_column(panel),
                    target.columns_in(panel) * sizeof(float));
      }
    }
  }
}

void pack_transposed(const float* source, int64_t stride, const PackedMatrix& target, int64_t taps) {
  clear_padding(target);
  const int64_t channels = target.depth / taps;
  for (int64_t panel = 0; panel < target.panels(); ++panel) {
    const float* block = source + target.first_column(panel) * stride;
    if (taps == 1) {
      transpose_panel(block, stride, target.part_of_panel(panel, 0, target.depth));
      continue;
    }
    const int64_t columns = target.columns_in(panel);
    const int64_t width = target.padded_width(panel);
    for (int64_t first = 0; first < target.depth; first += 4) {
      const int64_t count = std::min<int64_t>(4, target.depth - first);
      std::array<float*, 4> rows{};
      for (int64_t index = first; index < first + count; ++index) {
        const int64_t row = index % taps * channels + index / taps;
        rows[index - first] = target.panel_data(panel) + row * width;
      }
      int64_t column = 0;
      for (; count == 4 && column + 4 <= columns; column += 4) {
        transpose_quads(block + column * stride + first, stride, rows, column);
      }
      for (; column < columns; ++column) {
        for (int64_t row = 0; row < count; ++row) rows[row][column] = block[column * stride + first + row];
      }
    }
  }
}

void pack_columns(const MatrixStack& side, const float* matrix, int64_t first, const PackedMatrix& target) {
  if (side.depth_last) {
    pack_transposed(matrix + first * side.depth, side.depth, target);
  } else {
    pack_rows(matrix + first, side.length, target);
  }
}

void transpose_matrix(const float* source, int64_t stride, int64_t rows, int64_t columns, float* target) {
  // A single panel without padding is an ordinary matrix.
  if (rows > 0) pack_transposed(source, stride, {{.lanes = 1, .panel_width = rows}, columns, rows, target});
}

}  // namespace graphmill::vector
